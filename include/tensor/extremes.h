#pragma once

#include <optional>
#include <tuple>

#include "tensor/binary.h"

// The greatest and least elements. A NaN wins over everything, a tie goes to the first position, and reducing a
// dimension of size 0 is an error.
namespace tensor {

/// The greatest value over `dims`, or over everything.
TENSOR_API Tensor amax(const Tensor& self, IntArrayRef dims = {}, bool keepdim = false);
TENSOR_API Tensor& amax_out(Tensor& out, const Tensor& self, IntArrayRef dims = {}, bool keepdim = false);

/// The least value over `dims`, or over everything.
TENSOR_API Tensor amin(const Tensor& self, IntArrayRef dims = {}, bool keepdim = false);
TENSOR_API Tensor& amin_out(Tensor& out, const Tensor& self, IntArrayRef dims = {}, bool keepdim = false);

/// The least and the greatest value, in one pass.
TENSOR_API std::tuple<Tensor, Tensor> aminmax(const Tensor& self, OptionalIntArrayRef dims = {}, bool keepdim = false);
TENSOR_API std::tuple<Tensor&, Tensor&> aminmax_out(Tensor& min, Tensor& max, const Tensor& self,
                                                    OptionalIntArrayRef dims = {}, bool keepdim = false);

/// The greatest values along `dim` and their int64 positions.
TENSOR_API std::tuple<Tensor, Tensor> max(const Tensor& self, int64_t dim, bool keepdim = false);
TENSOR_API std::tuple<Tensor&, Tensor&> max_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim,
                                                bool keepdim = false);
/// The greatest of all elements.
TENSOR_API Tensor max(const Tensor& self);
TENSOR_API Tensor& max_out(Tensor& out, const Tensor& self);
/// The same as `maximum`.
TENSOR_API Tensor max(const Tensor& a, const Tensor& b);
TENSOR_API Tensor& max_out(Tensor& out, const Tensor& a, const Tensor& b);

/// The least values along `dim` and their int64 positions.
TENSOR_API std::tuple<Tensor, Tensor> min(const Tensor& self, int64_t dim, bool keepdim = false);
TENSOR_API std::tuple<Tensor&, Tensor&> min_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim,
                                                bool keepdim = false);
/// The least of all elements.
TENSOR_API Tensor min(const Tensor& self);
TENSOR_API Tensor& min_out(Tensor& out, const Tensor& self);
/// The same as `minimum`.
TENSOR_API Tensor min(const Tensor& a, const Tensor& b);
TENSOR_API Tensor& min_out(Tensor& out, const Tensor& a, const Tensor& b);

/// The position of the greatest value along `dim`, or in the flattened tensor.
TENSOR_API Tensor argmax(const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false);
TENSOR_API Tensor& argmax_out(Tensor& out, const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false);

/// The position of the least value along `dim`, or in the flattened tensor.
TENSOR_API Tensor argmin(const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false);
TENSOR_API Tensor& argmin_out(Tensor& out, const Tensor& self, std::optional<int64_t> dim = {}, bool keepdim = false);

namespace detail {

template <class Self>
class ExtremesMethods : public Methods<Self, ExtremesMethods<Self>> {
  TENSOR_METHODS_OF(ExtremesMethods)
  Self amax(IntArrayRef dims = {}, bool keepdim = false) const { TENSOR_FORWARD(amax, self(), dims, keepdim); }
  Self amin(IntArrayRef dims = {}, bool keepdim = false) const { TENSOR_FORWARD(amin, self(), dims, keepdim); }
  std::tuple<Self, Self> aminmax(OptionalIntArrayRef dims = {}, bool keepdim = false) const {
    TENSOR_FORWARD(aminmax, self(), dims, keepdim);
  }
  std::tuple<Self, Self> max(int64_t dim, bool keepdim = false) const { TENSOR_FORWARD(max, self(), dim, keepdim); }
  Self max() const { TENSOR_FORWARD(max, self()); }
  Self max(const Self& other) const { TENSOR_FORWARD(max, self(), other); }
  std::tuple<Self, Self> min(int64_t dim, bool keepdim = false) const { TENSOR_FORWARD(min, self(), dim, keepdim); }
  Self min() const { TENSOR_FORWARD(min, self()); }
  Self min(const Self& other) const { TENSOR_FORWARD(min, self(), other); }
  Self argmax(std::optional<int64_t> dim = {}, bool keepdim = false) const {
    TENSOR_FORWARD(argmax, self(), dim, keepdim);
  }
  Self argmin(std::optional<int64_t> dim = {}, bool keepdim = false) const {
    TENSOR_FORWARD(argmin, self(), dim, keepdim);
  }
};

}  // namespace detail
}  // namespace tensor
