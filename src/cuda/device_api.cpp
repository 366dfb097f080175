// The public calls on whole GPUs.

#include "src/cuda/gpu.h"
#include "tensor/cuda.h"

namespace tensor::cuda {

void synchronize(DeviceIndex index) {
  Gpu::of({"synchronize", resolve("synchronize", {kCUDA, index})}).synchronize("synchronize");
}

bool can_access_peer(DeviceIndex device, DeviceIndex peer) {
  constexpr const char* kOp = "can_access_peer";
  const int from = physical_device(resolve(kOp, {kCUDA, device}).index());
  const int to = physical_device(resolve(kOp, {kCUDA, peer}).index());
  int possible = 1;
  if (from != to) check(kOp, cudaDeviceCanAccessPeer(&possible, from, to));
  return possible != 0;
}

void set_peer_access(DeviceIndex device, DeviceIndex peer, bool enabled) {
  constexpr const char* kOp = "set_peer_access";
  const Site from{kOp, resolve(kOp, {kCUDA, device})};
  const Site to{kOp, resolve(kOp, {kCUDA, peer})};
  if (from.device == to.device) fail(kOp, from.device, " is not its own peer");
  const int visitor = physical_device(from.device.index());
  const int host = physical_device(to.device.index());
  // Switching it off leaves the hardware's mappings, which queued kernels and the caller's own code may be using.
  if (enabled && visitor != host) {
    if (!can_access_peer(device, peer)) fail(kOp, from.device, " cannot reach ", to.device);
    const DeviceScope scope(from);
    const cudaError_t status = cudaDeviceEnablePeerAccess(host, 0);
    cudaGetLastError();
    if (status != cudaErrorPeerAccessAlreadyEnabled) check(kOp, status);
  }
  if (enabled) Gpu::of(to).allocator().share_with(kOp, visitor);
  Gpu::of(from).set_reaches(to.device.index(), enabled);
}

}  // namespace tensor::cuda
