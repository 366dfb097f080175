#pragma once

#include <cuda_runtime_api.h>

namespace tensor::test {

/// Keeps a stream busy for a tenth of a second: long enough that work which lacks a dependency always overtakes it.
cudaError_t launch_delay(cudaStream_t stream);

}  // namespace tensor::test
