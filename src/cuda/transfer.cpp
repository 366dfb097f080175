// Bytes between the host and a GPU, and between GPUs.

#include "src/cuda/backend.h"
#include "src/cuda/queue.h"

namespace tensor::cuda {
namespace {

/// Without peer access, bytes pass through pinned memory of at most this size.
constexpr int64_t kBounceBytes = int64_t{32} << 20;

void copy_through_host(const Site& from, const Site& to, char* destination, const char* source, int64_t bytes) {
  const Memory bounce = CachingAllocator::pinned().allocate(from.op, std::min(bytes, kBounceBytes), nullptr);
  StreamState& reader = current_state(from);
  StreamState& writer = current_state(to);
  for (int64_t done = 0; done < bytes; done += kBounceBytes) {
    const int64_t count = std::min(bytes - done, kBounceBytes);
    if (done > 0) reader.wait_for(from.op, writer);
    Queue(from).copy(bounce.data(), source + done, count);
    writer.wait_for(to.op, reader);
    Queue(to).copy(destination + done, bounce.data(), count);
    CachingAllocator::hold(to.op, bounce, writer);
  }
}

}  // namespace

void CudaBackend::copy_bytes(const Site& site, void* destination, const void* source, int64_t bytes) {
  const Queue queue(site);
  queue.copy(destination, source, bytes);
}

void CudaBackend::send(const Site& site, Device target, void* destination, const void* source, int64_t bytes) {
  Site from = site;
  Site to{site.op, target};
  if (admit_peer(from, target)) return copy_bytes(from, destination, source, bytes);
  if (admit_peer(to, site.device)) return copy_bytes(to, destination, source, bytes);
  copy_through_host(from, to, static_cast<char*>(destination), static_cast<const char*>(source), bytes);
}

bool CudaBackend::admit_peer(Site& site, Device peer) {
  if (!Gpu::of(site).reaches(peer.index())) return false;
  site.peers |= uint64_t{1} << peer.index();
  return true;
}

Memory CudaBackend::allocate_pinned(const Site& site, int64_t bytes) {
  const DeviceScope scope(site);
  return bytes == 0 ? Memory() : CachingAllocator::pinned().allocate(site.op, bytes, nullptr);
}

void CudaBackend::hold(const Site& site, const Memory& pinned) {
  CachingAllocator::hold(site.op, pinned, current_state(site));
}

void CudaBackend::wait(const Site& site) { current_state(site).synchronize(site.op); }

}  // namespace tensor::cuda
