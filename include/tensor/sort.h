#pragma once

#include <concepts>
#include <optional>
#include <string_view>
#include <tuple>

#include "tensor/operand.h"

// Everything here is defined by one stable order, in which NaNs are equal and greater than any number, and -0 equals
// +0. Values keep the input's bits, positions are int64, and both are the same on every device. `stable` and `sorted`
// are accepted and change nothing. Up to 2^32 - 2^16 elements can be ordered together.
namespace tensor {

/// The elements in order along `dim`, and where each was. Equal ones keep their order, in both directions.
TENSOR_API std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim = -1, bool descending = false);
TENSOR_API std::tuple<Tensor, Tensor> sort(const Tensor& self, std::optional<bool> stable, int64_t dim = -1,
                                           bool descending = false);
TENSOR_API std::tuple<Tensor&, Tensor&> sort_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim = -1,
                                                 bool descending = false);
TENSOR_API std::tuple<Tensor&, Tensor&> sort_out(Tensor& values, Tensor& indices, const Tensor& self,
                                                 std::optional<bool> stable, int64_t dim = -1, bool descending = false);

/// Those positions alone.
TENSOR_API Tensor argsort(const Tensor& self, int64_t dim = -1, bool descending = false);
TENSOR_API Tensor& argsort_out(Tensor& out, const Tensor& self, bool stable, int64_t dim = -1, bool descending = false);

/// The first `k` of a sort, from the greatest or from the least.
TENSOR_API std::tuple<Tensor, Tensor> topk(const Tensor& self, int64_t k, int64_t dim = -1, bool largest = true,
                                           bool sorted = true);
TENSOR_API std::tuple<Tensor&, Tensor&> topk_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t k,
                                                 int64_t dim = -1, bool largest = true, bool sorted = true);

/// The `k`th least, counted from 1.
TENSOR_API std::tuple<Tensor, Tensor> kthvalue(const Tensor& self, int64_t k, int64_t dim = -1, bool keepdim = false);
TENSOR_API std::tuple<Tensor&, Tensor&> kthvalue_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t k,
                                                     int64_t dim = -1, bool keepdim = false);

/// The middle element, the lower of two, or else the first NaN.
TENSOR_API std::tuple<Tensor, Tensor> median(const Tensor& self, int64_t dim, bool keepdim = false);
TENSOR_API std::tuple<Tensor&, Tensor&> median_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim,
                                                   bool keepdim = false);
/// That of all elements. It is NaN for no floats, and an error for no integers.
TENSOR_API Tensor median(const Tensor& self);
TENSOR_API Tensor& median_out(Tensor& out, const Tensor& self);

/// The least of the commonest values, and its last position.
TENSOR_API std::tuple<Tensor, Tensor> mode(const Tensor& self, int64_t dim = -1, bool keepdim = false);
TENSOR_API std::tuple<Tensor&, Tensor&> mode_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim = -1,
                                                 bool keepdim = false);

/// A vector of the distinct values in order; each element's place in it, in the input's shape; and how often each
/// occurs. A result that is not asked for is empty. Waits for the GPU, once.
TENSOR_API std::tuple<Tensor, Tensor, Tensor> unique(const Tensor& self, bool return_inverse = true,
                                                     bool return_counts = true);

/// The same without sorting, so only neighbours merge: elements of the flattened tensor, or slices along `dim`.
TENSOR_API std::tuple<Tensor, Tensor, Tensor> unique_consecutive(const Tensor& self, bool return_inverse = false,
                                                                 bool return_counts = false,
                                                                 std::optional<int64_t> dim = {});
TENSOR_API std::tuple<Tensor&, Tensor&, Tensor&> unique_consecutive_out(Tensor& values, Tensor& inverse, Tensor& counts,
                                                                        const Tensor& self, bool return_inverse = false,
                                                                        bool return_counts = false,
                                                                        std::optional<int64_t> dim = {});

/// Where each of `values` would go along the last dimension of `sorted`: before its equals, or after them if `right`
/// or `side` says so. `sorted` is a vector or has the values' other dimensions, and `sorter` can give its order.
TENSOR_API Tensor searchsorted(const Tensor& sorted, const Operand& values, bool out_int32 = false, bool right = false,
                               std::optional<std::string_view> side = {}, const Operand& sorter = {});
TENSOR_API Tensor& searchsorted_out(Tensor& out, const Tensor& sorted, const Operand& values, bool out_int32 = false,
                                    bool right = false, std::optional<std::string_view> side = {},
                                    const Operand& sorter = {});

/// The same in a vector of boundaries.
TENSOR_API Tensor bucketize(const Operand& values, const Tensor& boundaries, bool out_int32 = false,
                            bool right = false);
TENSOR_API Tensor& bucketize_out(Tensor& out, const Operand& values, const Tensor& boundaries, bool out_int32 = false,
                                 bool right = false);

/// `argsort` with ATen's `stable` first. Only a bool selects it, so that `argsort(x, 0)` is not ambiguous.
template <std::same_as<bool> Stable, std::same_as<Tensor> Self>
Self argsort(const Self& self, Stable /*stable*/, int64_t dim = -1, bool descending = false) {
  return argsort(self, dim, descending);
}

namespace detail {

template <class Self>
class SortMethods : public Methods<Self, SortMethods<Self>> {
  using Pair = std::tuple<Self, Self>;

  TENSOR_METHODS_OF(SortMethods)
  Pair sort(int64_t dim = -1, bool descending = false) const { TENSOR_FORWARD(sort, self(), dim, descending); }
  Pair sort(std::optional<bool> /*stable*/, int64_t dim = -1, bool descending = false) const {
    return sort(dim, descending);
  }
  Self argsort(int64_t dim = -1, bool descending = false) const { TENSOR_FORWARD(argsort, self(), dim, descending); }
  template <std::same_as<bool> Stable>
  Self argsort(Stable /*stable*/, int64_t dim = -1, bool descending = false) const {
    return argsort(dim, descending);
  }
  Pair topk(int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true) const {
    TENSOR_FORWARD(topk, self(), k, dim, largest, sorted);
  }
  Pair kthvalue(int64_t k, int64_t dim = -1, bool keepdim = false) const {
    TENSOR_FORWARD(kthvalue, self(), k, dim, keepdim);
  }
  Pair median(int64_t dim, bool keepdim = false) const { TENSOR_FORWARD(median, self(), dim, keepdim); }
  Self median() const { TENSOR_FORWARD(median, self()); }
  Pair mode(int64_t dim = -1, bool keepdim = false) const { TENSOR_FORWARD(mode, self(), dim, keepdim); }
};

}  // namespace detail
}  // namespace tensor
