#include "src/cuda/gpu.h"

#include <atomic>

#include "src/cuda/kernels.h"
#include "tensor/cuda.h"

namespace tensor::cuda {
namespace {

/// Asks the kernels rather than the GPU: code built for an older architecture runs on Hopper too, without the wait.
bool kernels_wait_for_predecessors(const char* op) {
  constexpr int kHopper = 90;
  cudaFuncAttributes attributes{};
  check(op, cudaFuncGetAttributes(&attributes, sequence_kernel(kFloat)));
  return attributes.ptxVersion >= kHopper;
}

}  // namespace

Gpu::Gpu(const Site& site) : stream_(site.op, nullptr, kernels_wait_for_predecessors(site.op), allocator_) {}

Gpu& Gpu::of(const Site& site) {
  static auto* const gpus = new std::atomic<Gpu*>[device_count()] {};
  std::atomic<Gpu*>& slot = gpus[site.device.index()];
  if (Gpu* gpu = slot.load(std::memory_order_acquire)) return *gpu;

  static std::mutex creation;
  const std::scoped_lock lock(creation);
  const DeviceScope scope(site);
  if (slot.load() == nullptr) slot.store(new Gpu(site));
  return *slot.load();
}

}  // namespace tensor::cuda
