// Stands in for src/cuda in a build without CUDA.

#include "src/core/backend.h"
#include "tensor/cuda.h"

namespace tensor {

Backend& cuda_backend() { fail("cuda", "this library was built without CUDA"); }

DeviceIndex cuda::device_count() { return 0; }

void cuda::synchronize(DeviceIndex /*index*/) { cuda_backend(); }

}  // namespace tensor
