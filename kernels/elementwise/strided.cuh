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
  const Walk::Packet packet = layout.walk.packet_of(blockIdx.x * kBlockThreads + threadIdx.x);
  char* first[1 + Map::kInputs];
#pragma unroll
  for (int i = 0; i <= Map::kInputs; ++i) first[i] = layout.operands[i].data + packet.offsets.column[i];
  wait_for_earlier_kernels();
  if (packet.count > 0) Map::run(arguments, layout.operands, first, packet.count);
}

}  // namespace tensor::kernels
