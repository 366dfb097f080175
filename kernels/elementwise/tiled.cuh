#pragma once

// Transposed operands. A block owns a tile of the plane spanned by the output's fast dimension, x, and the inputs', y.
// It copies the tiles of the transposed inputs to shared memory along y, as raw bytes whatever their dtype. After
// that they are strided operands like any other, and the threads go through the tile in packets, along x.

#include "kernels/common/async_copy.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/elementwise/packet.cuh"

namespace tensor::kernels {

/// One block's work. Each operand is `shift(operand)` bytes from where the layout has it, and as aligned.
template <class T, class Group, class Shift>
TENSOR_INLINE void map_tile(const TiledLayout& layout, const MapArguments& arguments, const Shift& shift) {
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
        i, layout.operands[i].data + shift(i) + tile.column[i], threadIdx.x, width, height,
        [&](int32_t offset, const char* global, int bytes) { start_copy(shared + offset, global, bytes); });
  }
  finish_copies();
  __syncthreads();

  layout.for_each_packet(threadIdx.x, width, height, [&](int32_t x, int32_t y, int count) {
    char* first[1 + Map::kInputs];
#pragma unroll
    for (int i = 0; i <= Map::kInputs; ++i) {
      char* origin = layout.operands[i].data + shift(i) + tile.column[i];

      const bool staged = i > 0 && layout.staging[i].offset >= 0;
      first[i] = (staged ? shared + layout.staging[i].row_start(origin, x) : origin + x * layout.x_stride[i]) +
                 y * layout.y_stride[i];
    }
    Map::run(arguments, layout.operands, first, count);
  });
}

template <class T, class Group>
inline constexpr int kResidentTiles = PacketMap<Group, T>::kResidentBlocks - (Group::kSignature.narrows ? 0 : 1);

template <class T, class Group>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(kResidentTiles<T, Group>))
    map_tiled(const __grid_constant__ TiledLayout layout, const __grid_constant__ MapArguments arguments) {
  map_tile<T, Group>(layout, arguments, [](int /*operand*/) { return 0; });
}

}  // namespace tensor::kernels
