#pragma once

// The compiled kernels, as addresses for `launch`. The files in instances/ define these, a few at a time, so that
// they compile in parallel.

#include "tensor/dtype.h"

namespace tensor::cuda {

struct MapKernels {
  const void* flat;
  const void* strided;
  const void* tiled;
};

template <class Group>
MapKernels map_kernels(int member, ScalarType dtype);

struct ReduceKernels {
  const void* rows;
  const void* columns;
  const void* merge;
  int64_t state_bytes;
};

template <class Reducer>
ReduceKernels reduce_kernels(ScalarType dtype);

const void* sequence_kernel(ScalarType dtype);

}  // namespace tensor::cuda
