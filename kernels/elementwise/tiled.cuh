#pragma once

// Transposed operands. A block owns a tile of the plane spanned by the output's fast dimension, x, and the inputs', y.
// It copies the tiles of the transposed inputs to shared memory along y, as raw bytes whatever their dtype. After
// that they are strided operands like any other, and the threads go through the tile in packets, along x.

#include "kernels/common/launch.cuh"
#include "kernels/elementwise/packet.cuh"

namespace tensor::kernels {

/// Copies the first `bytes` of a vector. From sm_80 on they pass through no register, so a whole tile is in flight.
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

TENSOR_INLINE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}

template <class T, class Group>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(PacketMap<Group, T>::kResidentBlocks -
                                                                 (Group::kSignature.narrows ? 0 : 1)))
    map_tiled(const __grid_constant__ TiledLayout layout, const __grid_constant__ MapArguments arguments) {
  using Map = PacketMap<Group, T, /*ReadsShared=*/true>;
  extern __shared__ __align__(kVectorBytes) char shared[];
  const auto tile = layout.tiles.locate(blockIdx.x);
  const int32_t width = min(layout.tile_x, layout.size_x - tile.column[TiledLayout::kX]);
  const int32_t height = min(layout.tile_y, layout.size_y - tile.column[TiledLayout::kY]);

  wait_for_earlier_kernels();
#pragma unroll
  for (int i = 1; i <= Map::kInputs; ++i) {
    if (layout.staging[i].offset < 0) continue;
    layout.for_each_vector(
        i, layout.operands[i].data + tile.column[i], threadIdx.x, width, height,
        [&](int32_t offset, const char* global, int bytes) { start_copy(shared + offset, global, bytes); });
  }
  finish_copies();

  layout.for_each_packet(threadIdx.x, width, height, [&](int32_t x, int32_t y, int count) {
    char* first[1 + Map::kInputs];
#pragma unroll
    for (int i = 0; i <= Map::kInputs; ++i) {
      char* origin = layout.operands[i].data + tile.column[i];

      const bool staged = i > 0 && layout.staging[i].offset >= 0;
      first[i] = (staged ? shared + layout.staging[i].row_start(origin, x) : origin + x * layout.x_stride[i]) +
                 y * layout.y_stride[i];
    }
    Map::run(arguments, layout.operands, first, count);
  });
}

}  // namespace tensor::kernels
