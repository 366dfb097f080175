#include "kernels/math/unary.h"
#include "src/cuda/instances/map.cuh"

namespace tensor::cuda {

template MapKernels map_kernels<math::UnaryArithmetic>(int, ScalarType);

}  // namespace tensor::cuda
