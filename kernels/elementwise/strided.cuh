#pragma once

// Rows, broadcasts, mixed dtypes, and any layout that is not worth tiling. A thread owns one packet, and divides its
// number into coordinates once for it. Consecutive threads are consecutive in the output, across the ends of rows
// too, so accesses coalesce however short the rows are.

#include "kernels/common/launch.cuh"
#include "kernels/elementwise/packet.cuh"

namespace tensor::kernels {

template <class T, class Group>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(PacketMap<Group, T>::kResidentBlocks))
    map_strided(const __grid_constant__ StridedLayout layout, const __grid_constant__ MapArguments arguments) {
  using Map = PacketMap<Group, T>;
  const uint32_t thread = blockIdx.x * kBlockThreads + threadIdx.x;
  const auto offsets = layout.threads.locate(thread);
  char* first[1 + Map::kInputs];
#pragma unroll
  for (int i = 0; i <= Map::kInputs; ++i) first[i] = layout.operands[i].data + offsets.column[i];
  const int32_t left = layout.packet_dim_size - offsets.column[StridedLayout::kPosition];
  wait_for_earlier_kernels();
  if (thread < layout.thread_count && left > 0) Map::run(arguments, layout.operands, first, layout.packet.count(left));
}

}  // namespace tensor::kernels
