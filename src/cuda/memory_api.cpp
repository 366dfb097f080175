#include "src/core/tensor_impl.h"
#include "src/cuda/borrowed.h"
#include "src/cuda/lease.h"

namespace tensor::cuda {
namespace {

CachingAllocator& allocator_of(const char* op, Device device) {
  const Site site{op, resolve(op, device.is_cpu() ? Device(kCUDA) : device)};
  return device.is_cpu() ? CachingAllocator::pinned() : Gpu::of(site).allocator();
}

}  // namespace

MemoryStats memory_stats(Device device) { return allocator_of("memory_stats", device).stats("memory_stats"); }

void reset_peak_memory_stats(Device device) { allocator_of("reset_peak_memory_stats", device).reset_peaks(); }

void set_memory_limit(std::optional<int64_t> bytes, Device device) {
  if (bytes && *bytes < 0) fail("set_memory_limit", "the limit, ", *bytes, ", is negative");
  allocator_of("set_memory_limit", device).set_limit(bytes.value_or(INT64_MAX));
}

void empty_cache() {
  for (DeviceIndex index = 0; index < device_count(); ++index) {
    if (Gpu* gpu = Gpu::if_used(index)) gpu->allocator().release_cache("empty_cache");
  }
  CachingAllocator::pinned().release_cache("empty_cache");
}

void set_allocator(const std::optional<Allocator>& allocator, Device device) {
  if (allocator && (!allocator->allocate || !allocator->release)) fail("set_allocator", "both functions are needed");
  allocator_of("set_allocator", device).set_source("set_allocator", allocator ? custom_source(*allocator) : nullptr);
}

void record_stream(const Tensor& tensor, const Stream& stream) {
  constexpr const char* kOp = "record_stream";
  const Memory& memory = impl_of(kOp, tensor).storage->memory;
  CachingAllocator::note_use(kOp, memory, StreamLease::state_of(kOp, stream));
  note_borrowed_use(memory, StreamLease::state_of(kOp, stream));
}

}  // namespace tensor::cuda
