#include "kernels/math/unary.h"
#include "src/cuda/instances/map.cuh"

namespace tensor::cuda {

template MapKernels map_kernels<math::Copies>(int, ScalarType);

}  // namespace tensor::cuda
