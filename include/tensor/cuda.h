#pragma once

#include "tensor/device.h"

// These exist in every build, and find no GPU in one without CUDA or on a machine without a driver.
namespace tensor::cuda {

/// The number of usable GPUs.
TENSOR_API DeviceIndex device_count();

/// Whether there is a usable GPU.
inline bool is_available() { return device_count() > 0; }

/// Waits for all work on a GPU, by default the current one, and throws any fault that its kernels reported.
TENSOR_API void synchronize(DeviceIndex index = -1);

}  // namespace tensor::cuda
