#pragma once

#include <optional>

#include "tensor/tensor_base.h"

// Reading elements by index. Indices are int64 or int32, and only where it says so may they count from the end. One
// that is out of range is an IndexError, which a GPU throws at the next wait.
namespace tensor {

/// The slices along `dim` that the vector `index` names.
TENSOR_API Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index);
TENSOR_API Tensor& index_select_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index);

/// For each position of `index`, the element there with its coordinate along `dim` replaced by the index.
TENSOR_API Tensor gather(const Tensor& self, int64_t dim, const Tensor& index, bool sparse_grad = false);
TENSOR_API Tensor& gather_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                              bool sparse_grad = false);

/// The elements of the flattened tensor that `index` names, in its shape. Negative indices count from the end.
TENSOR_API Tensor take(const Tensor& self, const Tensor& index);
TENSOR_API Tensor& take_out(Tensor& out, const Tensor& self, const Tensor& index);

/// `gather` with the other dimensions broadcast, or on the flattened operands. Negative indices count from the end.
TENSOR_API Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim = {});
TENSOR_API Tensor& take_along_dim_out(Tensor& out, const Tensor& self, const Tensor& indices,
                                      std::optional<int64_t> dim = {});

/// A row of the matrix `weight` for each index. The other parameters concern gradients, and are ignored.
TENSOR_API Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1,
                            bool scale_grad_by_freq = false, bool sparse = false);
TENSOR_API Tensor& embedding_out(Tensor& out, const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1,
                                 bool scale_grad_by_freq = false, bool sparse = false);

/// Each slice along `dim`, or each element of the flattened tensor, repeated in place. A tensor of counts has one for
/// each or one for all, and waits for the GPU unless `output_size` gives the result's size along `dim`.
TENSOR_API Tensor repeat_interleave(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim = {},
                                    std::optional<int64_t> output_size = {});
TENSOR_API Tensor repeat_interleave(const Tensor& self, int64_t repeats, std::optional<int64_t> dim = {},
                                    std::optional<int64_t> output_size = {});
/// 0, 1, 2, ..., each as often as `repeats` says.
TENSOR_API Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size = {});
TENSOR_API Tensor& repeat_interleave_out(Tensor& out, const Tensor& repeats, std::optional<int64_t> output_size = {});

namespace detail {

template <class Self>
class GatherMethods : public Methods<Self, GatherMethods<Self>> {
  TENSOR_METHODS_OF(GatherMethods)
  Self index_select(int64_t dim, const Self& index) const { TENSOR_FORWARD(index_select, self(), dim, index); }
  Self gather(int64_t dim, const Self& index, bool sparse_grad = false) const {
    TENSOR_FORWARD(gather, self(), dim, index, sparse_grad);
  }
  Self take(const Self& index) const { TENSOR_FORWARD(take, self(), index); }
  Self take_along_dim(const Self& indices, std::optional<int64_t> dim = {}) const {
    TENSOR_FORWARD(take_along_dim, self(), indices, dim);
  }
  Self repeat_interleave(const Self& repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {}) const {
    TENSOR_FORWARD(repeat_interleave, self(), repeats, dim, output_size);
  }
  Self repeat_interleave(int64_t repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {}) const {
    TENSOR_FORWARD(repeat_interleave, self(), repeats, dim, output_size);
  }
};

}  // namespace detail
}  // namespace tensor
