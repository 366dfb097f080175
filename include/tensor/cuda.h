#pragma once

#include "tensor/device.h"

// GPUs. Everything in tensor::cuda exists in every build; without a GPU, all but counting them and `empty_cache`
// throws.
namespace tensor::cuda {

/// The number of usable GPUs.
TENSOR_API DeviceIndex device_count();

/// Whether there is a usable GPU.
inline bool is_available() { return device_count() > 0; }

/// The GPU that kCUDA without an index means on this thread. It is the CUDA runtime's current device.
TENSOR_API DeviceIndex current_device();
/// Makes that GPU the current one.
TENSOR_API void set_device(DeviceIndex index);

/// Waits for all work on a GPU, by default the current one, and throws a fault that any of its streams reported.
TENSOR_API void synchronize(DeviceIndex index = -1);

/// Whether the hardware lets kernels on `device` reach the memory of `peer`.
TENSOR_API bool can_access_peer(DeviceIndex device, DeviceIndex peer);

/// While this is on, copies between the two skip the host, and an elementwise operation or a product on `device`
/// accepts inputs that are on `peer`. Initially off.
TENSOR_API void set_peer_access(DeviceIndex device, DeviceIndex peer, bool enabled);

/// Whether GPU work is wrapped in NVTX ranges named after its operation. Initially off, unless TENSOR_NVTX is 1.
TENSOR_API void set_nvtx_ranges(bool enabled);

/// While one exists, any call on its thread that would wait for a GPU throws instead, naming itself.
class TENSOR_API NoWaitGuard {
 public:
  NoWaitGuard();
  NoWaitGuard(const NoWaitGuard&) = delete;
  NoWaitGuard& operator=(const NoWaitGuard&) = delete;
  ~NoWaitGuard();
};

}  // namespace tensor::cuda

namespace tensor {

/// Makes a GPU the current one until the end of the scope. It does nothing for the CPU.
class TENSOR_API DeviceGuard {
 public:
  explicit DeviceGuard(Device device);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  DeviceIndex previous_ = -1;
};

}  // namespace tensor
