#pragma once

#include "tensor/tensor_base.h"

// The positions where a tensor is true, in logical order.
namespace tensor {

/// A vector of the elements where the bool tensor `mask` is true. The two broadcast. Waits for the GPU, once.
TENSOR_API Tensor masked_select(const Tensor& self, const Tensor& mask);
TENSOR_API Tensor& masked_select_out(Tensor& out, const Tensor& self, const Tensor& mask);

/// `self` with the first elements of `source` where `mask` is true. It does not wait: if they are too few, a GPU
/// writes none and throws at the next wait.
TENSOR_API Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source);
TENSOR_API Tensor& masked_scatter_(Tensor& self, const Tensor& mask, const Tensor& source);
TENSOR_API Tensor& masked_scatter_out(Tensor& out, const Tensor& self, const Tensor& mask, const Tensor& source);

/// A row of int64 coordinates for each element that is not zero. Its columns are dense. Waits for the GPU, once.
TENSOR_API Tensor nonzero(const Tensor& self);
TENSOR_API Tensor& nonzero_out(Tensor& out, const Tensor& self);

/// The first `size` of those rows, and then rows of `fill_value`. It does not wait.
TENSOR_API Tensor nonzero_static(const Tensor& self, int64_t size, int64_t fill_value = -1);
TENSOR_API Tensor& nonzero_static_out(Tensor& out, const Tensor& self, int64_t size, int64_t fill_value = -1);

namespace detail {

template <class Self>
class MaskMethods : public Methods<Self, MaskMethods<Self>> {
  TENSOR_METHODS_OF(MaskMethods)
  Self masked_select(const Self& mask) const { TENSOR_FORWARD(masked_select, self(), mask); }
  Self masked_scatter(const Self& mask, const Self& source) const {
    TENSOR_FORWARD(masked_scatter, self(), mask, source);
  }
  Self& masked_scatter_(const Self& mask, const Self& source) const {
    TENSOR_FORWARD(masked_scatter_, target(), mask, source);
  }
  Self nonzero() const { TENSOR_FORWARD(nonzero, self()); }
  Self nonzero_static(int64_t size, int64_t fill_value = -1) const {
    TENSOR_FORWARD(nonzero_static, self(), size, fill_value);
  }
};

}  // namespace detail
}  // namespace tensor
