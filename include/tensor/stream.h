#pragma once

#include <memory>

#include "tensor/array_ref.h"
#include "tensor/cuda.h"

/// What a cudaStream_t points at.
struct CUstream_st;

namespace tensor::cuda {

class Event;
class StreamLease;
class EventState;

/// A queue of work on one GPU. Copies of a Stream refer to the same queue, and any thread may use them.
class TENSOR_API Stream {
 public:
  /// A stream of its own, which runs independently of the default one.
  explicit Stream(Device device = kCUDA);
  /// The caller's cudaStream_t. It may be destroyed once the last copy of the result has gone.
  static Stream wrap(CUstream_st* handle, Device device = kCUDA);

  Device device() const;
  /// The cudaStream_t, for the caller's own kernels.
  CUstream_st* handle() const;

  /// Whether all its work is done.
  bool query() const;
  /// Waits for its work, and throws a fault that its kernels reported.
  void synchronize() const;
  /// Holds its later work back until the event's latest recording is reached. The host does not wait.
  void wait(const Event& event) const;
  /// The same for all the work that is now in other streams, on any GPUs.
  void wait(ArrayRef<Stream> others) const;

  friend bool operator==(const Stream& a, const Stream& b) {
    return a.device() == b.device() && a.handle() == b.handle();
  }

 private:
  friend class StreamLease;
  explicit Stream(std::shared_ptr<StreamLease> lease) : lease_(std::move(lease)) {}

  std::shared_ptr<StreamLease> lease_;
};

/// CUDA's legacy default stream, with which every thread starts.
TENSOR_API Stream default_stream(DeviceIndex index = -1);
/// Where this thread's work on a GPU goes.
TENSOR_API Stream current_stream(DeviceIndex index = -1);
/// Sets that for the stream's GPU. The current GPU stays as it is.
TENSOR_API void set_current_stream(const Stream& stream);

/// Holds back the later work of each stream until all of them have done the work that they have now.
TENSOR_API void barrier(ArrayRef<Stream> streams);

/// Makes a stream and its GPU the current ones until the end of the scope.
class TENSOR_API StreamGuard {
 public:
  explicit StreamGuard(const Stream& stream);
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
  ~StreamGuard();

 private:
  DeviceGuard device_;
  Stream previous_;
};

/// A point in a stream's work. One that has not been recorded counts as reached. Copies refer to the same event.
class TENSOR_API Event {
 public:
  enum class Timing : bool { kOff, kOn };

  explicit Event(Timing timing = Timing::kOff);

  /// Moves the point to the end of the work that is now in `stream`.
  void record(const Stream& stream = current_stream());
  /// Whether the point has been reached.
  bool query() const;
  /// Waits for that, and throws a fault that the stream reported.
  void synchronize() const;
  /// Milliseconds from this point to `end`. Both need Timing::kOn, and must have been reached on one GPU.
  float elapsed_time(const Event& end) const;

 private:
  friend class Stream;

  std::shared_ptr<EventState> state_;
};

}  // namespace tensor::cuda
