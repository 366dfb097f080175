#pragma once

#include "kernels/random/layout.h"
#include "src/core/random_calls.h"
#include "src/cuda/grid.h"

namespace tensor::cuda {

/// Fills in all of `layout` but its fault channel. Only tensors of `operand_dtype` are read as vectors.
Grid plan_draw(const DrawCall& call, ScalarType operand_dtype, kernels::DrawLayout& layout);

}  // namespace tensor::cuda
