#include "src/core/tracing.h"

#include "src/core/fail.h"

namespace tensor {

void refuse_to_fuse(const char* op) {
  fail(op, "cannot be fused: fuse takes elementwise operations and reductions, so make this call outside it");
}

void refuse_pending(const char* op) {
  if (active_trace == nullptr) refuse_stray(op);
  fail(op,
       "cannot be fused: it needs the elements of a tensor that fuse has yet to compute, so make this call on an "
       "argument or outside the function");
}

void refuse_stray(const char* op) {
  fail(op, "a tensor has no elements, as the fused function that made it threw or is running on another thread");
}

}  // namespace tensor
