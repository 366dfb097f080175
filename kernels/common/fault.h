#pragma once

// How a kernel reports input that it cannot use, with no assert and no wait: the first thread to find a fault writes
// it to host memory, where the next call that waits for the stream sees it.

#include "kernels/math/fault.h"

namespace tensor::kernels {

using math::FaultKind;

/// In pinned host memory.
struct FaultRecord {
  math::Fault fault;
  const char* op;
};

struct FaultChannel {
  /// In device memory, so that a million faulting threads do not queue up on the bus.
  uint32_t* claimed;
  FaultRecord* record;
  /// A host string that the kernel only passes on.
  const char* op;

#ifdef __CUDACC__
  __device__ void report(const math::Fault& fault) const {
    if (*static_cast<volatile uint32_t*>(claimed) != 0 || atomicExch(claimed, 1) != 0) return;
    record->op = op;
    record->fault.value = fault.value;
    record->fault.bound = fault.bound;
    __threadfence_system();
    record->fault.kind = fault.kind;
  }
#endif
};

}  // namespace tensor::kernels
