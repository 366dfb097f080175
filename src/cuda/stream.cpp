#include "src/cuda/stream.h"

#include <atomic>

namespace tensor::cuda {

using kernels::FaultKind;

Stream::Stream(const char* op, cudaStream_t handle, bool overlaps_launches, CachingAllocator& allocator)
    : handle_(handle), overlaps_launches_(overlaps_launches), allocator_(allocator) {
  check(op, cudaMalloc(reinterpret_cast<void**>(&claimed_), sizeof(*claimed_)));
  check(op, cudaMemsetAsync(claimed_, 0, sizeof(*claimed_), handle_));
  check(op, cudaHostAlloc(reinterpret_cast<void**>(&record_), sizeof(*record_), cudaHostAllocMapped));
  *record_ = {};
}

void Stream::launch_with(const char* op, const void* kernel, const Grid& grid, void** arguments) const {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.splits)),
                                  dim3(kernels::kBlockThreads),
                                  static_cast<size_t>(grid.shared_bytes),
                                  handle_,
                                  &overlap,
                                  overlaps_launches_ ? 1U : 0U};
  const cudaError_t status = cudaLaunchKernelExC(&config, kernel, arguments);
  if (status != cudaErrorMemoryAllocation) return check(op, status);
  // A kernel's first launch loads it, which takes memory.
  cudaGetLastError();
  allocator_.release_cache();
  check(op, cudaLaunchKernelExC(&config, kernel, arguments));
}

void Stream::synchronize(const char* op) {
  check(op, cudaStreamSynchronize(handle_));
  throw_any_fault(op);
}

void Stream::throw_any_fault(const char* op) {
  const std::atomic_ref<FaultKind> kind(record_->kind);
  if (kind.load(std::memory_order_acquire) == FaultKind::kNone) return;
  const std::scoped_lock lock(fault_mutex_);
  if (kind.exchange(FaultKind::kNone) == FaultKind::kNone) return;
  const char* culprit = record_->op;
  const int64_t value = record_->value;
  check(op, cudaMemsetAsync(claimed_, 0, sizeof(*claimed_), handle_));
  fail_division_by_zero(culprit, value);
}

}  // namespace tensor::cuda
