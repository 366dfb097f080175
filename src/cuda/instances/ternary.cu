#include "kernels/math/ternary.h"
#include "src/cuda/instances/map.cuh"

namespace tensor::cuda {

template MapKernels map_kernels<math::Ternaries>(int, ScalarType);

}  // namespace tensor::cuda
