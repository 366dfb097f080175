#include "src/cuda/runtime.h"

#include "src/cuda/backend.h"
#include "src/cuda/gpu.h"
#include "tensor/cuda.h"

namespace tensor::cuda {
namespace {

struct Census {
  int devices = 0;
  cudaError_t status = cudaGetDeviceCount(&devices);
};

const Census& census() {
  static const Census taken;
  return taken;
}

}  // namespace

void fail_status(const char* op, cudaError_t status) {
  // Reading the error clears it, unless it has broken the context.
  cudaGetLastError();
  const std::string message = join({"CUDA failed with ", cudaGetErrorName(status), ": ", cudaGetErrorString(status)});
  if (status == cudaErrorMemoryAllocation) fail<OutOfMemoryError>(op, message);
  fail(op, message);
}

DeviceIndex device_count() { return census().status == cudaSuccess ? census().devices : 0; }

Device CudaBackend::resolve(const char* op, Device device) {
  if (device_count() == 0) fail(op, "there is no usable GPU: ", cudaGetErrorString(census().status));
  DeviceIndex index = device.index();
  if (!device.has_index()) check(op, cudaGetDevice(&index));
  if (index < 0 || index >= device_count()) fail(op, "there is no ", device, " among ", device_count(), " GPUs");
  return {kCUDA, index};
}

void synchronize(DeviceIndex index) {
  const Site site{"synchronize", resolve("synchronize", {kCUDA, index})};
  const DeviceScope scope(site);
  check(site.op, cudaDeviceSynchronize());
  Gpu::of(site).current_stream().throw_any_fault(site.op);
}

}  // namespace tensor::cuda
