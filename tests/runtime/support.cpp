#include "tests/runtime/support.h"

#include <cstdlib>

namespace tensor::test {
namespace {

/// Before the first CUDA call. With the default of 8 connections, unrelated streams would queue behind each other.
[[gnu::constructor]] void set_up_environment() {
  setenv("TENSOR_CUDA_DEVICES", "0,0,0", /*overwrite=*/0);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*overwrite=*/0);
}

}  // namespace

Device gpu(DeviceIndex index) {
  require_cuda();
  return {kCUDA, index};
}

void delay(const Stream& stream) {
  const DeviceGuard guard(stream.device());
  REQUIRE(launch_delay(stream.handle()) == cudaSuccess);
}

void settle() {
  for (DeviceIndex index = 0; index < cuda::device_count(); ++index) cuda::synchronize(index);
}

Tensor ready(int value, Device device, int64_t size) {
  Tensor result = full({size}, value, dtype(kInt).device(device));
  cuda::current_stream(device.index()).synchronize();
  return result;
}

}  // namespace tensor::test
