#pragma once

// As kernels.h, for random values and sampling.

#include "tensor/dtype.h"

namespace tensor::cuda {

struct DrawKernels {
  const void* packets;
  /// Null for a distribution that reads tensors.
  const void* spread;
  /// The dtype of the tensors that `packets` can read as vectors.
  ScalarType operand_dtype;
};

DrawKernels draw_kernels(int distribution);
const void* shuffle_kernel(bool has_tables);

struct WeightKernels {
  const void* on_chip;
  const void* sum_chunks;
  const void* from_chunks;
};

WeightKernels weight_kernels(ScalarType dtype);
const void* race_kernel(ScalarType dtype);
const void* finishers_kernel(ScalarType dtype);
const void* token_kernel(ScalarType dtype);

}  // namespace tensor::cuda
