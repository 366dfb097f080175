#pragma once

#include <optional>
#include <string_view>

#include "tensor/operand.h"

// Writing and accumulating by index, with indices as in gather.h. Sums and products are kept wide and rounded once for
// each slot, however often its index repeats.
namespace tensor {

/// Where an index repeats, a GPU writes any one of its values and adds them in any order. With this on, for all
/// threads, the last one is written and sums repeat bit for bit, as they always do on the CPU.
TENSOR_API void set_deterministic(bool enabled);
/// What was last set.
TENSOR_API bool is_deterministic();

/// `self` with the slices of `source` along `dim` in the places that the vector `index` names.
TENSOR_API Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);
TENSOR_API Tensor& index_copy_(Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);
TENSOR_API Tensor& index_copy_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                                  const Tensor& source);

/// The same, but `alpha` times each slice is added.
TENSOR_API Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                            const Scalar& alpha = 1);
TENSOR_API Tensor& index_add_(Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                              const Scalar& alpha = 1);
TENSOR_API Tensor& index_add_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                                 const Tensor& source, const Scalar& alpha = 1);

/// The same, but the slices get a number or a 0-dimensional tensor's value. Negative indices count from the end.
TENSOR_API Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Operand& value);
TENSOR_API Tensor& index_fill_(Tensor& self, int64_t dim, const Tensor& index, const Operand& value);
TENSOR_API Tensor& index_fill_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                                  const Operand& value);

/// The reverse of `gather`: `self` with the elements of `source`, or a number, in the places that `index` names.
/// `reduce` may be "add" or "multiply".
TENSOR_API Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Operand& source,
                          std::optional<std::string_view> reduce = {});
TENSOR_API Tensor& scatter_(Tensor& self, int64_t dim, const Tensor& index, const Operand& source,
                            std::optional<std::string_view> reduce = {});
TENSOR_API Tensor& scatter_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Operand& source,
                               std::optional<std::string_view> reduce = {});

/// The same, but the elements are added.
TENSOR_API Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);
TENSOR_API Tensor& scatter_add_(Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);
TENSOR_API Tensor& scatter_add_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                                   const Tensor& source);

/// The same with "sum", "prod", "mean", "amax" or "amin". Without `include_self`, a slot that an index names leaves
/// its own value out. The mean of integers is rounded down.
TENSOR_API Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                                 std::string_view reduce, bool include_self = true);
TENSOR_API Tensor& scatter_reduce_(Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                                   std::string_view reduce, bool include_self = true);
TENSOR_API Tensor& scatter_reduce_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                                      const Tensor& source, std::string_view reduce, bool include_self = true);

/// How often each of 0, 1, 2, ... occurs in a vector of integers, or the sum of its weights, which is float64 unless
/// they are float32. Waits for the GPU.
TENSOR_API Tensor bincount(const Tensor& self, const Operand& weights = {}, int64_t minlength = 0);
TENSOR_API Tensor& bincount_out(Tensor& out, const Tensor& self, const Operand& weights = {}, int64_t minlength = 0);

/// int64 zeros along a new last dimension, with a 1 at each index. Finding the number of classes waits for the GPU.
TENSOR_API Tensor one_hot(const Tensor& self, int64_t num_classes = -1);

namespace detail {

template <class Self>
class ScatterMethods : public Methods<Self, ScatterMethods<Self>> {
  TENSOR_METHODS_OF(ScatterMethods)
  Self index_copy(int64_t dim, const Self& index, const Self& source) const {
    TENSOR_FORWARD(index_copy, self(), dim, index, source);
  }
  Self& index_copy_(int64_t dim, const Self& index, const Self& source) const {
    TENSOR_FORWARD(index_copy_, target(), dim, index, source);
  }
  Self index_add(int64_t dim, const Self& index, const Self& source, const Scalar& alpha = 1) const {
    TENSOR_FORWARD(index_add, self(), dim, index, source, alpha);
  }
  Self& index_add_(int64_t dim, const Self& index, const Self& source, const Scalar& alpha = 1) const {
    TENSOR_FORWARD(index_add_, target(), dim, index, source, alpha);
  }
  Self index_fill(int64_t dim, const Self& index, const Operand& value) const {
    TENSOR_FORWARD(index_fill, self(), dim, index, value);
  }
  Self& index_fill_(int64_t dim, const Self& index, const Operand& value) const {
    TENSOR_FORWARD(index_fill_, target(), dim, index, value);
  }
  Self scatter(int64_t dim, const Self& index, const Operand& source,
               std::optional<std::string_view> reduce = {}) const {
    TENSOR_FORWARD(scatter, self(), dim, index, source, reduce);
  }
  Self& scatter_(int64_t dim, const Self& index, const Operand& source,
                 std::optional<std::string_view> reduce = {}) const {
    TENSOR_FORWARD(scatter_, target(), dim, index, source, reduce);
  }
  Self scatter_add(int64_t dim, const Self& index, const Self& source) const {
    TENSOR_FORWARD(scatter_add, self(), dim, index, source);
  }
  Self& scatter_add_(int64_t dim, const Self& index, const Self& source) const {
    TENSOR_FORWARD(scatter_add_, target(), dim, index, source);
  }
  Self scatter_reduce(int64_t dim, const Self& index, const Self& source, std::string_view reduce,
                      bool include_self = true) const {
    TENSOR_FORWARD(scatter_reduce, self(), dim, index, source, reduce, include_self);
  }
  Self& scatter_reduce_(int64_t dim, const Self& index, const Self& source, std::string_view reduce,
                        bool include_self = true) const {
    TENSOR_FORWARD(scatter_reduce_, target(), dim, index, source, reduce, include_self);
  }
  Self bincount(const Operand& weights = {}, int64_t minlength = 0) const {
    TENSOR_FORWARD(bincount, self(), weights, minlength);
  }
};

}  // namespace detail
}  // namespace tensor
