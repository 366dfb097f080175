#include "kernels/layers/normalise.cuh"
#include "kernels/layers/pool.cuh"
#include "src/cuda/instances/table.cuh"
#include "src/cuda/matrix_kernels.h"

namespace tensor::cuda {

const void* normalise_kernel(math::Normalisation kind, ScalarType dtype) {
  return look_up(math::FloatTypes(), math::float_index(dtype), [&]<class T>() {
    const void* const compiled[] = {address_of(kernels::normalise_lines<math::Normalisation::kSoftmax, T>),
                                    address_of(kernels::normalise_lines<math::Normalisation::kLogSoftmax, T>),
                                    address_of(kernels::normalise_lines<math::Normalisation::kLayerNorm, T>),
                                    address_of(kernels::normalise_lines<math::Normalisation::kRmsNorm, T>)};
    return compiled[static_cast<int>(kind)];
  });
}

const void* pool_kernel(ScalarType dtype) {
  return look_up(math::FloatTypes(), math::float_index(dtype),
                 [&]<class T>() { return address_of(kernels::average_windows<T>); });
}

}  // namespace tensor::cuda
