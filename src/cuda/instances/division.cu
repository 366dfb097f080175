#include "kernels/math/division.h"
#include "src/cuda/instances/map.cuh"

namespace tensor::cuda {

template MapKernels map_kernels<math::Divisions>(int, ScalarType);

}  // namespace tensor::cuda
