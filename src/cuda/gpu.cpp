#include "src/cuda/gpu.h"

#include <algorithm>

#include "src/cuda/grid.h"
#include "src/cuda/kernels.h"

namespace tensor::cuda {
namespace {

constinit std::atomic<Gpu*> gpus[kMaxGpus];

/// Asks the kernels rather than the GPU: code built for an older architecture runs on Hopper too, without the wait.
bool kernels_wait_for_predecessors(const char* op) {
  constexpr int kHopper = 90;
  cudaFuncAttributes attributes{};
  check(op, cudaFuncGetAttributes(&attributes, sequence_kernel(kFloat)));
  return attributes.ptxVersion >= kHopper;
}

int attribute_of(const Site& site, cudaDeviceAttr attribute) {
  int value = 0;
  check(site.op, cudaDeviceGetAttribute(&value, attribute, physical_device(site.device.index())));
  return value;
}

/// Further devices on one physical GPU get default streams of their own, so that they are as unordered as real ones.
bool is_first_on_its_gpu(DeviceIndex index) {
  for (DeviceIndex earlier = 0; earlier < index; ++earlier) {
    if (physical_device(earlier) == physical_device(index)) return false;
  }
  return true;
}

}  // namespace

Gpu::Gpu(const Site& site)
    : device_(site.device),
      overlaps_launches_(kernels_wait_for_predecessors(site.op)),
      most_shared_bytes_(attribute_of(site, cudaDevAttrMaxSharedMemoryPerBlockOptin) - kStaticSharedBytes),
      architecture_(10 * attribute_of(site, cudaDevAttrComputeCapabilityMajor) +
                    attribute_of(site, cudaDevAttrComputeCapabilityMinor)),
      allocator_(site.device),
      default_stream_(&add_stream(site.op, is_first_on_its_gpu(site.device.index()))) {}

Gpu* Gpu::if_used(DeviceIndex index) { return gpus[index].load(std::memory_order_acquire); }

Gpu& Gpu::of(const Site& site) {
  Gpu* gpu = if_used(site.device.index());
  return gpu != nullptr ? *gpu : create(site);
}

Gpu& Gpu::create(const Site& site) {
  std::atomic<Gpu*>& slot = gpus[site.device.index()];
  static std::mutex creation;
  const std::scoped_lock lock(creation);
  const DeviceScope scope(site);
  if (slot.load() == nullptr) slot.store(new Gpu(site));
  return *slot.load();
}

StreamState& Gpu::add_stream(const char* op, bool legacy, StreamState::Role role) {
  const DeviceScope scope({op, device_});
  cudaStream_t handle = nullptr;
  if (!legacy) check(op, cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking));
  return streams_.emplace_back(Site{op, device_}, handle, role);
}

StreamState& Gpu::lease_stream(const char* op, cudaStream_t borrowed, StreamState::Role role) {
  // A busy stream would hold its next user back, which is accepted only to bound their number.
  constexpr int kMostUnleased = 16;
  const std::scoped_lock lock(mutex_);
  const auto find = [&](const auto& suits) {
    return std::ranges::find_if(unleased_, [&](const StreamState* stream) {
      return stream->role() == role && !stream->has_fault() && suits(*stream);
    });
  };
  auto found =
      find([&](const StreamState& stream) { return borrowed != nullptr && stream.last_borrowed() == borrowed; });
  if (found == unleased_.end()) {
    // A graph's replays are not ordered behind its stream, so that has to be idle.
    const bool crowded =
        role == StreamState::Role::kOrdinary && std::ranges::count(unleased_, role, &StreamState::role) > kMostUnleased;
    found = find([&](const StreamState& stream) { return crowded || stream.is_idle(op); });
  }
  if (found == unleased_.end()) found = unleased_.insert(found, &add_stream(op, /*legacy=*/false, role));
  StreamState& stream = **found;
  if (borrowed != nullptr) stream.borrow(op, borrowed);
  unleased_.erase(found);
  return stream;
}

void Gpu::return_stream(const char* op, StreamState& stream) {
  stream.stop_borrowing(op);
  const std::scoped_lock lock(mutex_);
  unleased_.push_back(&stream);
}

void Gpu::synchronize(const char* op) {
  check_may_wait(op);
  const DeviceScope scope({op, device_});
  check(op, cudaDeviceSynchronize());
  const std::scoped_lock lock(mutex_);
  for (StreamState& stream : streams_) {
    // A graph passes its faults on by itself.
    if (stream.role() == StreamState::Role::kOrdinary) stream.throw_any_fault(op);
  }
}

void Gpu::set_reaches(DeviceIndex peer, bool enabled) {
  if (enabled) {
    peers_ |= uint64_t{1} << peer;
  } else {
    peers_ &= ~(uint64_t{1} << peer);
  }
}

}  // namespace tensor::cuda
