#pragma once

#include "tensor/tensor_base.h"

namespace tensor {

/// The product of two matrices of one float dtype. The 16-bit types accumulate in float32.
TENSOR_API Tensor mm(const Tensor& a, const Tensor& b);
TENSOR_API Tensor& mm_out(Tensor& out, const Tensor& a, const Tensor& b);

namespace detail {

template <class Self>
class MatmulMethods : public Methods<Self, MatmulMethods<Self>> {
  TENSOR_METHODS_OF(MatmulMethods)
  Self mm(const Self& other) const { TENSOR_FORWARD(mm, self(), other); }
};

}  // namespace detail
}  // namespace tensor
