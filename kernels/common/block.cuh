#pragma once

// Exchanges among the threads of a block, and among the blocks of a cluster.

#include "kernels/common/warp.cuh"

namespace tensor::kernels {

TENSOR_INLINE uint32_t warp_max(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  for (int mask = 1; mask < kWarpThreads; mask *= 2) value = max(value, from_opposite_lane(value, mask));
  return value;
#endif
}

/// The sum over this thread and those before it. There has to be a barrier between one call and the next.
template <class T>
TENSOR_INLINE T block_prefix_sum(T value) {
  __shared__ T warp_sums[kWarpThreads];
  value = warp_prefix_sum(value);
  if (lane_number() == kWarpThreads - 1) warp_sums[warp_number()] = value;
  __syncthreads();
  value += warp_sum(lane_number() < warp_number() ? warp_sums[lane_number()] : T{});
  return value;
}

/// Before Hopper every block is a cluster of its own.
struct Cluster {
#if __CUDA_ARCH__ >= 900
  TENSOR_INLINE static uint32_t size() { return __clusterSizeInBlocks(); }
  TENSOR_INLINE static uint32_t rank() { return __clusterRelativeBlockRank(); }
  TENSOR_INLINE static uint32_t number() { return __clusterIdx().x; }

  TENSOR_INLINE static void synchronize() {
    if (size() == 1) return __syncthreads();
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
  }

  /// Another block's copy of a shared variable. That block must not end before it has been read.
  template <class T>
  TENSOR_INLINE static const T& of_block(uint32_t block, const T& variable) {
    return *static_cast<const T*>(__cluster_map_shared_rank(&variable, block));
  }
#else
  TENSOR_INLINE static uint32_t size() { return 1; }
  TENSOR_INLINE static uint32_t rank() { return 0; }
  TENSOR_INLINE static uint32_t number() { return blockIdx.x; }
  TENSOR_INLINE static void synchronize() { __syncthreads(); }

  template <class T>
  TENSOR_INLINE static const T& of_block(uint32_t /*block*/, const T& variable) {
    return variable;
  }
#endif

  /// Calls `body(block)` for each, unrolled so that their reads are in flight together.
  template <class Body>
  TENSOR_INLINE static void for_each_block(const Body& body) {
#pragma unroll
    for (uint32_t block = 0; block < kMostClusterBlocks; ++block) {
      if (block < size()) body(block);
    }
  }
};

}  // namespace tensor::kernels
