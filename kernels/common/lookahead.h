#pragma once

// A block that loads, then computes and then stores leaves the memory idle for much of its life. Where a grid goes
// through its input in order, each block therefore asks L2 for a later block's share.

#include "kernels/common/indexer.h"

namespace tensor::kernels {

/// With no blocks it asks for nothing.
struct Lookahead {
  static constexpr int kStepFractionBits = 16;

  /// A multiple of a vector, as `first` and `bytes` are.
  constexpr uint64_t offset_of(uint32_t block) const {
    return (block * step >> kStepFractionBits) / kVectorBytes * kVectorBytes;
  }

#ifdef __CUDACC__
  /// The whole block calls this. It is a hint, which GPUs before Hopper go without.
  TENSOR_INLINE void prefetch() const {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0 && blockIdx.x < blocks)
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first + offset_of(blockIdx.x)), "r"(bytes));
#endif
  }
#endif

  const char* first = nullptr;
  uint64_t step = 0;
  uint32_t bytes = 0;
  /// The later ones have nothing left to ask for.
  uint32_t blocks = 0;
};

}  // namespace tensor::kernels
