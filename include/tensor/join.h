#pragma once

#include <string_view>
#include <vector>

#include "tensor/scalar.h"
#include "tensor/tensor_base.h"

namespace tensor {

/// The tensors one after another along `dim`, in the dtype that they promote to. Their other sizes must agree, but an
/// empty vector may stand anywhere. The result is channels-last if they all are, and otherwise contiguous.
TENSOR_API Tensor cat(TensorList tensors, int64_t dim = 0);
TENSOR_API Tensor& cat_out(Tensor& out, TensorList tensors, int64_t dim = 0);

/// Tensors of one shape along a new dimension.
TENSOR_API Tensor stack(TensorList tensors, int64_t dim = 0);
TENSOR_API Tensor& stack_out(Tensor& out, TensorList tensors, int64_t dim = 0);

/// `self` with a border of `value`. `pad` has the widths before and after the last dimension, then those of the one
/// before it, and so on. A negative width crops.
TENSOR_API Tensor constant_pad_nd(const Tensor& self, IntArrayRef pad, const Scalar& value = 0);
TENSOR_API Tensor& constant_pad_nd_out(Tensor& out, const Tensor& self, IntArrayRef pad, const Scalar& value = 0);

/// Views of vectors, each along its own dimension of the grid that they span. "xy" swaps the first two of "ij".
TENSOR_API std::vector<Tensor> meshgrid(TensorList tensors, std::string_view indexing = "ij");

}  // namespace tensor
