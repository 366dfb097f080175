#pragma once

namespace tensor::kernels {

/// Every kernel calls this before it touches memory. On Hopper a kernel starts while the one before it drains, which
/// hides the launch latency, and waits here for that one's results.
__device__ __forceinline__ void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// The blocks that should fit on a multiprocessor, given as a share of a full H100's eight. It caps the registers.
constexpr int resident_blocks(int wanted) {
#if __CUDA_ARCH__ == 750
  constexpr int kMost = 4;
#elif __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
  constexpr int kMost = 8;
#else
  constexpr int kMost = 6;
#endif
  return wanted < kMost ? wanted : kMost;
}

}  // namespace tensor::kernels
