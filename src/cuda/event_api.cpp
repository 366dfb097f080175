#include "src/cuda/lease.h"

namespace tensor::cuda {

/// One recording. A later one replaces it, so a thread that is waiting for this one is not disturbed.
struct Recording {
  Recording(const char* op, StreamState& recorded, Event::Timing timing) : stream(recorded) {
    stream.check_not_captured(op);
    const DeviceScope scope({op, stream.device()});
    cudaEvent_t created = nullptr;
    check(op,
          cudaEventCreateWithFlags(&created, timing == Event::Timing::kOn ? cudaEventDefault : cudaEventDisableTiming));
    event.reset(created);
    check(op, cudaEventRecord(created, stream.handle()));
  }

  StreamState& stream;
  std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> event{nullptr, cudaEventDestroy};
};

class EventState {
 public:
  explicit EventState(Event::Timing timing) : timing_(timing) {}

  static EventState& of(const char* op, const std::shared_ptr<EventState>& state) {
    if (state == nullptr) fail(op, "the Event has been moved from");
    return *state;
  }

  void record(const char* op, StreamState& stream) {
    auto recording = std::make_shared<const Recording>(op, stream, timing_);
    const std::scoped_lock lock(mutex_);
    latest_.swap(recording);
  }

  /// Null before the first.
  std::shared_ptr<const Recording> latest() {
    const std::scoped_lock lock(mutex_);
    return latest_;
  }

  std::shared_ptr<const Recording> timed(const char* op) {
    auto recording = latest();
    if (timing_ != Event::Timing::kOn) fail(op, "an event was made without Timing::kOn");
    if (recording == nullptr || !is_done(op, cudaEventQuery(recording->event.get())))
      fail(op, "an event has not been reached");
    return recording;
  }

 private:
  Event::Timing timing_;
  std::mutex mutex_;
  std::shared_ptr<const Recording> latest_;
};

Event::Event(Timing timing) : state_(std::make_shared<EventState>(timing)) {}

void Event::record(const Stream& stream) {
  constexpr const char* kOp = "Event::record";
  check_not_tracing(kOp);
  EventState::of(kOp, state_).record(kOp, StreamLease::state_of(kOp, stream));
}

bool Event::query() const {
  const auto recording = EventState::of("Event::query", state_).latest();
  return recording == nullptr || is_done("Event::query", cudaEventQuery(recording->event.get()));
}

void Event::synchronize() const {
  constexpr const char* kOp = "Event::synchronize";
  const auto recording = EventState::of(kOp, state_).latest();
  if (recording == nullptr) return;
  check_may_wait(kOp);
  check(kOp, cudaEventSynchronize(recording->event.get()));
  recording->stream.throw_any_fault(kOp);
}

float Event::elapsed_time(const Event& end) const {
  constexpr const char* kOp = "Event::elapsed_time";
  const auto first = EventState::of(kOp, state_).timed(kOp);
  const auto last = EventState::of(kOp, end.state_).timed(kOp);
  if (first->stream.device() != last->stream.device()) {
    fail(kOp, "the events are on different devices, ", first->stream.device(), " and ", last->stream.device());
  }
  float milliseconds = 0;
  check(kOp, cudaEventElapsedTime(&milliseconds, first->event.get(), last->event.get()));
  return milliseconds;
}

void Stream::wait(const Event& event) const {
  constexpr const char* kOp = "Stream::wait";
  check_not_tracing(kOp);
  const auto recording = EventState::of(kOp, event.state_).latest();
  if (recording != nullptr) StreamLease::state_of(kOp, *this).wait_for(kOp, recording->event.get());
}

}  // namespace tensor::cuda
