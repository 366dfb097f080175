#pragma once

// A row that fits the chip, by a radix sort in one block with as many warps as it needs. Positions are made here and
// take 16 bits. Digits start at the lowest bit in which the row's keys differ, and skip those in which they do not.

#include "kernels/sort/rank.cuh"

namespace tensor::kernels {

template <class Bits>
struct BlockRow {
  /// The whole block calls this.
  TENSOR_INLINE void write_wanted(const SortRows& rows, int64_t row) const {
    const auto key_at = [&](uint32_t rank) -> KeyOf<Bits> { return keys[rank]; };
    const uint32_t first = first_wanted_rank<Bits, /*WholeBlock=*/true>(rows, threadIdx.x, blockDim.x, key_at);
    rows.short_positions ? write_from<int16_t>(first, rows, row) : write_from<int64_t>(first, rows, row);
  }

  template <class Position>
  TENSOR_INLINE void write_from(uint32_t first, const SortRows& rows, int64_t row) const {
#pragma unroll 4
    for (uint32_t place = threadIdx.x; place < rows.count; place += blockDim.x)
      write_result<Bits, Position>(rows, row, row * rows.count + place, keys[first + place], positions[first + place]);
  }

  Bits* keys;
  uint16_t* positions;
};

template <class Bits>
__global__ void __launch_bounds__(kMostBlockThreads) sort_in_block(const __grid_constant__ BlockSortLayout layout) {
  using Key = KeyOf<Bits>;
  constexpr int kItems = radix_items(sizeof(Bits));
  extern __shared__ __align__(kVectorBytes) char shared[];
  __shared__ Key warp_bits[kWarpThreads];
  const SortRows& rows = layout.rows;
  const RadixTile& tile = layout.tile;
  const TileRanks ranks(tile, shared);
  const BlockRow<Bits> sorted{reinterpret_cast<Bits*>(shared + tile.keys_offset()),
                              reinterpret_cast<uint16_t*>(shared + tile.positions_offset(sizeof(Bits)))};
  const uint32_t first = ranks.first_place();
  const int count = min(count_below(first, 5, rows.length), tile.items);

  wait_for_earlier_kernels();
  Key keys[kItems];
  load_keys<Bits>(rows, blockIdx.x, first, kWarpThreads, count, keys);
  const Key model = rows.ordering.key_of(element_at<Bits>(rows, blockIdx.x, 0));
  Key varying = 0;
  // The position in the low half, and for a moment the rank in the high half.
  uint32_t places[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (i < count) varying |= keys[i] ^ model;
    places[i] = first + i * kWarpThreads;
  }
  varying = warp_or(varying);
  if (lane_number() == 0) warp_bits[warp_number()] = varying;
  __syncthreads();
  varying = warp_or(lane_number() < tile.warps ? warp_bits[lane_number()] : 0);

  while (true) {
    const int shift = varying == 0 ? 0 : __ffsll(static_cast<long long>(varying)) - 1;
    ranks.count(keys, shift, [&](int i, uint32_t rank) { places[i] = __byte_perm(places[i], rank, 0x5410); });
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i >= tile.items) break;
      const uint32_t rank = ranks.own_start(digit_of(keys[i], shift)) + (places[i] >> 16);
      sorted.keys[rank] = static_cast<Bits>(keys[i]);
      sorted.positions[rank] = static_cast<uint16_t>(places[i]);
    }
    __syncthreads();
    varying &= ~(Key{kDigits - 1} << shift);
    if (varying == 0) break;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i >= tile.items) break;
      keys[i] = sorted.keys[first + i * kWarpThreads];
      places[i] = sorted.positions[first + i * kWarpThreads];
    }
  }
  sorted.write_wanted(rows, blockIdx.x);
}

}  // namespace tensor::kernels
