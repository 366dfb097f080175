#pragma once

// As kernels.h, for products, factorisations and network layers.

#include "kernels/math/linalg/method.h"
#include "kernels/math/normalise.h"

namespace tensor::cuda {

struct ProductKernels {
  const void* direct;
  /// Null for the floats, which cuBLAS multiplies.
  const void* tiles;
  /// These two are null for distances.
  const void* packets;
  const void* by_vector;
  const void* cross;
};

ProductKernels product_kernels(int pairing);

const void* factor_kernel(math::Method method, ScalarType dtype, int capacity, int crew);
const void* status_kernel();

const void* normalise_kernel(math::Normalisation kind, ScalarType dtype);
const void* pool_kernel(ScalarType dtype);

const void* band_kernel(int64_t element_bytes);

}  // namespace tensor::cuda
