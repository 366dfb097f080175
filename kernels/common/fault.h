#pragma once

// How a kernel reports input that it cannot use, with no assert and no wait: the first thread to find a fault writes
// it to host memory, where the next call that waits for the stream sees it.

#include <cstdint>

namespace tensor::kernels {

enum class FaultKind : int32_t { kNone, kDivisionByZero };

/// In pinned host memory.
struct FaultRecord {
  FaultKind kind;
  const char* op;
  int64_t value;
};

struct FaultChannel {
  /// In device memory, so that a million faulting threads do not queue up on the bus.
  uint32_t* claimed;
  FaultRecord* record;
  /// A host string that the kernel only passes on.
  const char* op;

#ifdef __CUDACC__
  __device__ void report(FaultKind kind, int64_t value) const {
    if (*static_cast<volatile uint32_t*>(claimed) != 0 || atomicExch(claimed, 1) != 0) return;
    record->op = op;
    record->value = value;
    __threadfence_system();
    record->kind = kind;
  }
#endif
};

}  // namespace tensor::kernels
