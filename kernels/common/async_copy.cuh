#pragma once

// Copies from global to shared memory. From sm_80 on they pass through no register, so a whole tile is in flight.

#include "kernels/common/pack.cuh"

namespace tensor::kernels {

/// Copies the first `bytes` of an aligned vector.
TENSOR_INLINE void start_copy(char* shared, const char* global, int bytes) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(static_cast<uint32_t>(__cvta_generic_to_shared(shared))),
      "l"(global), "r"(bytes));
#else
  if (bytes == kVectorBytes) return Pack<uint32_t, 4>::load(global).store(shared);
  for (int i = 0; i < bytes; ++i) shared[i] = global[i];
#endif
}

/// Copies an aligned word of 4, 8 or 16 bytes.
template <int Bytes>
TENSOR_INLINE void start_copy(char* shared, const char* global) {
#if __CUDA_ARCH__ >= 800
  if (Bytes == kVectorBytes) return start_copy(shared, global, Bytes);
  asm volatile(
      "cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(static_cast<uint32_t>(__cvta_generic_to_shared(shared))),
      "l"(global), "n"(Bytes));
#else
  Pack<uint32_t, Bytes / 4>::load(global).store(shared);
#endif
}

/// Waits for this thread's copies. Other threads need a barrier after that to see them.
TENSOR_INLINE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace tensor::kernels
