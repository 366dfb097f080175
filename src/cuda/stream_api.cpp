// The public Stream, and each thread's current ones.

#include <optional>

#include "src/core/quietly.h"
#include "src/cuda/lease.h"

namespace tensor::cuda {
namespace {

/// Trivial, so that it is quick to read, and still there while the thread's other objects are destroyed.
thread_local constinit StreamState* current_states[kMaxGpus] = {};
thread_local constinit bool thread_is_ending = false;

/// Keeps this thread's current streams leased.
struct CurrentStreams {
  ~CurrentStreams() {
    std::ranges::fill(current_states, nullptr);
    thread_is_ending = true;
  }

  std::optional<Stream> streams[kMaxGpus];
};

std::optional<Stream>& current_lease(DeviceIndex index) {
  static thread_local CurrentStreams current;
  return current.streams[index];
}

Site gpu_site(const char* op, Device device) {
  if (!device.is_cuda()) fail(op, "the cpu has no streams");
  return {op, resolve(op, device)};
}

Stream lease(const Site& site, cudaStream_t borrowed) {
  return StreamLease::make_stream(Gpu::of(site).lease_stream(site.op, borrowed));
}

}  // namespace

StreamState& current_state(const Site& site) {
  StreamState* chosen = current_states[site.device.index()];
  return chosen != nullptr ? *chosen : Gpu::of(site).default_stream();
}

StreamLease::~StreamLease() {
  // After a failure the stream is never reused.
  quietly([this] {
    Gpu& gpu = Gpu::of({"Stream", state_.device()});
    if (&state_ != &gpu.default_stream()) gpu.return_stream("Stream", state_);
  });
}

Stream::Stream(Device device) : Stream(lease(gpu_site("Stream", device), nullptr)) {}

Stream Stream::wrap(CUstream_st* handle, Device device) {
  const Site site = gpu_site("Stream::wrap", device);
  if (handle == nullptr || handle == cudaStreamLegacy) return default_stream(site.device.index());
  if (handle == cudaStreamPerThread) fail(site.op, "cudaStreamPerThread is a different stream on each thread");
  int owner = 0;
  check(site.op, cudaStreamGetDevice(handle, &owner));
  if (owner != physical_device(site.device.index()))
    fail(site.op, "the stream is on GPU ", owner, ", not on ", site.device);
  return lease(site, handle);
}

Device Stream::device() const { return StreamLease::state_of("Stream::device", *this).device(); }
CUstream_st* Stream::handle() const { return StreamLease::state_of("Stream::handle", *this).handle(); }
bool Stream::query() const { return StreamLease::state_of("Stream::query", *this).is_idle("Stream::query"); }
void Stream::synchronize() const {
  StreamLease::state_of("Stream::synchronize", *this).synchronize("Stream::synchronize");
}

void Stream::wait(ArrayRef<Stream> others) const {
  constexpr const char* kOp = "Stream::wait";
  check_not_tracing(kOp);
  for (const Stream& other : others) StreamLease::state_of(kOp, *this).wait_for(kOp, StreamLease::state_of(kOp, other));
}

Stream default_stream(DeviceIndex index) {
  return StreamLease::make_stream(Gpu::of(gpu_site("default_stream", {kCUDA, index})).default_stream());
}

Stream current_stream(DeviceIndex index) {
  index = resolve("current_stream", {kCUDA, index}).index();
  if (current_states[index] == nullptr) return default_stream(index);
  const std::optional<Stream>& stream = current_lease(index);
  return stream ? *stream : default_stream(index);
}

void set_current_stream(const Stream& stream) {
  check_not_tracing("set_current_stream");
  StreamState& state = StreamLease::state_of("set_current_stream", stream);
  if (thread_is_ending) fail("set_current_stream", "the thread is ending");
  current_lease(state.device().index()) = stream;
  current_states[state.device().index()] = &state;
}

}  // namespace tensor::cuda
