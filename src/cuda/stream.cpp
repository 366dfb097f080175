#include "src/cuda/stream.h"

namespace tensor::cuda {

using kernels::FaultKind;

StreamState::StreamState(const Site& site, cudaStream_t own, Role role)
    : device_(site.device), role_(role), own_(own), handle_(own) {
  check(site.op, cudaMalloc(reinterpret_cast<void**>(&claimed_), sizeof(*claimed_)));
  check(site.op, cudaMemsetAsync(claimed_, 0, sizeof(*claimed_), own));
  check(site.op, cudaHostAlloc(reinterpret_cast<void**>(&record_), sizeof(*record_), cudaHostAllocMapped));
  *record_ = {};
}

void StreamState::set_capture(CapturedGraph* graph) {
  ++capture_number_;
  capture_ = graph;
}

void StreamState::check_not_captured(const char* op) const {
  if (capture() != nullptr) fail(op, "the stream is being captured by a Graph, which cannot be tied to other work");
}

void StreamState::move_to(const char* op, cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  const DeviceScope scope({op, device_});
  const Marker end({op, device_}, handle());
  check(op, cudaStreamWaitEvent(stream, end.event()));
  handle_.store(stream, std::memory_order_relaxed);
}

void StreamState::borrow(const char* op, cudaStream_t stream) {
  move_to(op, stream);
  last_borrowed_ = stream;
}

void StreamState::stop_borrowing(const char* op) {
  if (handle() != own_) move_to(op, own_);
}

Marker StreamState::mark(const char* op) {
  check_not_captured(op);
  const std::scoped_lock lock(mutex_);
  return {{op, device_}, handle()};
}

void StreamState::wait_for(const char* op, cudaEvent_t event) const {
  check_not_captured(op);
  const DeviceScope scope({op, device_});
  check(op, cudaStreamWaitEvent(handle(), event));
}

void StreamState::wait_for(const char* op, StreamState& other) const {
  if (&other != this) wait_for(op, other.mark(op).event());
}

bool StreamState::is_idle(const char* op) const {
  check_not_captured(op);
  const DeviceScope scope({op, device_});
  return is_done(op, cudaStreamQuery(handle()));
}

void StreamState::synchronize(const char* op) {
  check_may_wait(op);
  check_not_captured(op);
  const DeviceScope scope({op, device_});
  check(op, cudaStreamSynchronize(handle()));
  throw_any_fault(op);
}

bool StreamState::has_fault() const {
  return std::atomic_ref(record_->fault.kind).load(std::memory_order_acquire) != FaultKind::kNone;
}

void StreamState::throw_any_fault(const char* op) {
  if (!has_fault()) return;
  const std::scoped_lock lock(mutex_);
  const FaultKind kind = std::atomic_ref(record_->fault.kind).exchange(FaultKind::kNone);
  if (kind == FaultKind::kNone) return;
  const char* culprit = record_->op;
  const math::Fault fault{kind, record_->fault.value, record_->fault.bound};
  const DeviceScope scope({op, device_});
  check(op, cudaMemsetAsync(claimed_, 0, sizeof(*claimed_), handle()));
  throw_if_fault(culprit, fault);
}

}  // namespace tensor::cuda
