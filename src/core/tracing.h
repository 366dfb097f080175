#pragma once

// While a fused function runs, operations are recorded in a Trace. Those that know nothing of it are stopped on their
// way to memory or to a back end.

namespace tensor {

class Trace;

/// That of this thread, or null.
inline thread_local constinit Trace* active_trace = nullptr;

[[noreturn]] void refuse_to_fuse(const char* op);

inline void check_not_tracing(const char* op) {
  if (active_trace != nullptr) refuse_to_fuse(op);
}

/// For an operation that was given a tensor whose elements are not computed yet.
[[noreturn]] void refuse_pending(const char* op);

/// For such a tensor that is not of this thread's trace.
[[noreturn]] void refuse_stray(const char* op);

}  // namespace tensor
