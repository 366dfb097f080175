#include "kernels/math/transcendental.h"
#include "src/cuda/instances/map.cuh"

namespace tensor::cuda {

template MapKernels map_kernels<math::Transcendentals>(int, ScalarType);

}  // namespace tensor::cuda
