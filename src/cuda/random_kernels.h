#pragma once

// As kernels.h, for random values and sampling.

#include "tensor/dtype.h"

namespace tensor::cuda {

struct DrawKernel {
  const void* address;
  /// The dtype of the tensors that it can read as vectors.
  ScalarType operand_dtype;
};

DrawKernel draw_kernel(int distribution);
const void* shuffle_kernel(bool has_tables);

struct WeightKernels {
  const void* on_chip;
  const void* sum_chunks;
  const void* from_chunks;
};

WeightKernels weight_kernels(ScalarType dtype);
const void* finishers_kernel(ScalarType dtype);
const void* token_kernel(ScalarType dtype);

}  // namespace tensor::cuda
