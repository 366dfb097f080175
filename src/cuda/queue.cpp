#include "src/cuda/queue.h"

#include <nvtx3/nvToolsExt.h>

#include <bit>
#include <exception>

#include "src/core/capture.h"
#include "src/core/elements.h"
#include "tensor/cuda.h"

namespace tensor::cuda {
namespace {

std::atomic<bool>& nvtx_ranges() {
  static std::atomic<bool> enabled = is_switched_on("TENSOR_NVTX");
  return enabled;
}

}  // namespace

void set_nvtx_ranges(bool enabled) { nvtx_ranges().store(enabled, std::memory_order_relaxed); }

template <class Body>
void Queue::for_each_peer(const Body& body) const {
  for (uint64_t peers = site_.peers; peers != 0; peers &= peers - 1) {
    body(current_state({site_.op, {kCUDA, std::countr_zero(peers)}}));
  }
}

Queue::Queue(const Site& site)
    : site_(site),
      scope_(site),
      gpu_(Gpu::of(site)),
      stream_(current_state(site)),
      in_range_(nvtx_ranges().load(std::memory_order_relaxed)) {
  check_not_tracing(site.op);
  if (Capture::active() != nullptr && stream_.capture() == nullptr)
    fail(site.op, "a Graph captures only its own stream, which is on ", Capture::active()->device());
  if (site.peers != 0) exceptions_ = std::uncaught_exceptions();
  for_each_peer([&](StreamState& peer) { stream_.wait_for(site.op, peer); });
  if (in_range_) nvtxRangePushA(site.op);
}

Queue::~Queue() noexcept(false) {
  if (in_range_) nvtxRangePop();
  if (site_.peers == 0 || std::uncaught_exceptions() > exceptions_) return;
  for_each_peer([&](const StreamState& peer) { peer.wait_for(site_.op, stream_); });
}

void Queue::launch_with(const void* kernel, const Grid& grid, void** arguments) const {
  if (grid.blocks > INT32_MAX) fail(site_.op, "the work takes ", grid.blocks, " blocks, more than a GPU can launch");
  if (grid.shared_bytes > kPlainSharedBytes - kStaticSharedBytes) {
    // Always the same limit, so that threads do not lower it under each other.
    check(site_.op, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         static_cast<int>(most_shared_bytes())));
  }
  cudaLaunchAttribute attributes[2] = {};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.splits)),
                                  dim3(static_cast<unsigned>(grid.threads)),
                                  static_cast<size_t>(grid.shared_bytes),
                                  stream_.handle(),
                                  attributes,
                                  grid.cluster > 1           ? 2U
                                  : gpu_.overlaps_launches() ? 1U
                                                             : 0U};
  const cudaError_t status = cudaLaunchKernelExC(&config, kernel, arguments);
  if (status != cudaErrorMemoryAllocation) return check(site_.op, status);
  // A kernel's first launch loads it, which takes memory.
  cudaGetLastError();
  gpu_.allocator().release_cache(site_.op);
  check(site_.op, cudaLaunchKernelExC(&config, kernel, arguments));
}

Memory Queue::allocate_filled(int64_t bytes, int64_t word) const {
  // A kernel, unlike a memset, lets the next launch overlap it.
  const int64_t words = ceil_div(bytes, sizeof(word));
  Memory memory = allocate(words * static_cast<int64_t>(sizeof(word)));
  fill_elements({site_.op, site_.device}, {memory.data(), kLong, words, {1}}, word);
  return memory;
}

void Queue::copy(void* destination, const void* source, int64_t bytes) const {
  check(site_.op, cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, stream_.handle()));
}

}  // namespace tensor::cuda
