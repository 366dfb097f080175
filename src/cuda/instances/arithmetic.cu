#include "kernels/math/arithmetic.h"
#include "src/cuda/instances/map.cuh"

namespace tensor::cuda {

template MapKernels map_kernels<math::Arithmetic>(int, ScalarType);

}  // namespace tensor::cuda
