#pragma once

// Long rows, any number at once. One launch counts every digit of every row. Then one launch for each digit sorts each
// tile by it and sends the keys to their places, learning from the tiles before it where those start (Onesweep, by
// Adinets and Merrill). A launch whose digit is the same throughout each row returns at once. The first that does not
// reads the input, and the last writes the results.

#include "kernels/sort/rank.cuh"

namespace tensor::kernels {

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads) count_digits(const __grid_constant__ SweepLayout layout) {
  using Key = KeyOf<Bits>;
  constexpr int kItems = 16;
  constexpr int kPasses = sizeof(Bits);
  __shared__ uint32_t counts[kPasses][kDigits];
  static_assert(kDigits == kBlockThreads);
  const SortRows& rows = layout.rows;
  const auto [row, part] = layout.counters_per_row.divide(blockIdx.x);
#pragma unroll
  for (auto& pass : counts) pass[threadIdx.x] = 0;
  __syncthreads();

  wait_for_earlier_kernels();
  const Key model = rows.ordering.key_of(element_at<Bits>(rows, row, 0));
  const int64_t step = int64_t{layout.counters_per_row.divisor()} * kItems * kBlockThreads;
  Key varying = 0;
  for (int64_t first = int64_t{part} * kItems * kBlockThreads + threadIdx.x; first < rows.length; first += step) {
    const int count = count_below(static_cast<uint32_t>(first), kDigitBits, rows.length);
    Key keys[kItems];
    load_keys<Bits>(rows, row, static_cast<uint32_t>(first), kBlockThreads, count, keys);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i >= count) break;
      varying |= keys[i] ^ model;
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) atomicAdd(&counts[pass][digit_of(keys[i], pass * kDigitBits)], 1);
    }
  }
  __syncthreads();
  varying = warp_or(varying);
  if (lane_number() == 0 && (varying & ~*static_cast<volatile uint64_t*>(layout.varying)) != 0)
    atomicOr(reinterpret_cast<unsigned long long*>(layout.varying), varying);
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const uint32_t count = counts[pass][threadIdx.x];
    if (count != 0) atomicAdd(&layout.counts[(int64_t{row} * kPasses + pass) * kDigits + threadIdx.x], count);
  }
}

/// One digit's count in a tile, or with those of all before it. The pass is part of the mark, so statuses are zeroed
/// once.
class DigitStatus {
 public:
  TENSOR_INLINE explicit DigitStatus(const SweepLayout& layout)
      : own_(layout.statuses + int64_t{blockIdx.x} * kDigits + threadIdx.x), alone_(2 * layout.pass + 1) {}

  TENSOR_INLINE void publish(uint32_t count, bool with_earlier) const {
    *own_ = uint64_t{alone_ + (with_earlier ? 1 : 0)} << 32 | count;
  }

  /// For a tile that is not its row's first. Blocks start in order, so the earlier ones are running or done.
  TENSOR_INLINE uint32_t sum_earlier() const {
    uint32_t sum = 0;
    for (const volatile uint64_t* other = own_ - kDigits;;) {
      const uint64_t status = *other;
      const auto mark = static_cast<uint32_t>(status >> 32);
      if (mark < alone_) continue;
      sum += static_cast<uint32_t>(status);
      if (mark > alone_) return sum;
      other -= kDigits;
    }
  }

 private:
  volatile uint64_t* own_;
  uint32_t alone_;
};

/// Where a row's keys with this thread's digit start.
TENSOR_INLINE uint32_t start_in_row(const uint32_t* counts) {
  uint32_t lower = 0;
  for (int warp = 0; warp < warp_number(); ++warp) lower += counts[warp * kWarpThreads + lane_number()];
  return warp_sum(lower) + warp_prefix_sum(counts[threadIdx.x]) - counts[threadIdx.x];
}

/// The digits that some row's keys differ in. There is always one.
TENSOR_INLINE uint64_t varying_bits(const SweepLayout& layout) { return max(*layout.varying, uint64_t{1}); }

/// How many of the launches before the layout's own have moved the keys.
TENSOR_INLINE int passes_done(const SweepLayout& layout, uint64_t varying) {
  int done = 0;
  for (int pass = 0; pass < layout.pass; ++pass) done += digit_of(varying, pass * kDigitBits) != 0 ? 1 : 0;
  return done;
}

/// Without Positions there are no results, and the sorted keys stay in a buffer.
template <class Bits, bool Positions>
__global__ void __launch_bounds__(kMostBlockThreads) sweep_digit(const __grid_constant__ SweepLayout layout) {
  using Key = KeyOf<Bits>;
  constexpr int kItems = radix_items(sizeof(Bits));
  extern __shared__ __align__(kVectorBytes) char shared[];
  __shared__ uint32_t moves[kDigits];
  const SortRows& rows = layout.rows;
  const RadixTile& tile = layout.tile;
  const TileRanks ranks(tile, shared);
  auto* sorted_keys = reinterpret_cast<Bits*>(shared + tile.keys_offset());
  auto* sorted_positions = reinterpret_cast<uint32_t*>(shared + tile.positions_offset(sizeof(Bits)));
  const auto [row, number] = layout.tiles_per_row.divide(blockIdx.x);
  const int64_t row_start = int64_t{row} * rows.length;
  const uint32_t tile_start = number * tile.size();
  const uint32_t first = tile_start + ranks.first_place();
  const int count = min(count_below(first, 5, rows.length), tile.items);
  const int shift = layout.pass * kDigitBits;

  wait_for_earlier_kernels();
  const uint64_t varying = varying_bits(layout);
  if (digit_of(varying, shift) == 0) return;
  const int done = passes_done(layout, varying);

  Key keys[kItems];
  if (done == 0) {
    load_keys<Bits>(rows, row, first, kWarpThreads, count, keys);
  } else {
    const Bits* source = reinterpret_cast<const Bits*>(layout.keys[(done - 1) % 2]) + row_start + first;
#pragma unroll
    for (int i = 0; i < kItems; ++i) keys[i] = i < count ? source[i * kWarpThreads] : kLastKey<Bits>;
  }
  uint32_t places[kItems];
  ranks.count(keys, shift, [&](int i, uint32_t rank) { places[i] = rank; });

  // Only a row's last tile has padding, and nobody reads its counts.
  const DigitStatus status(layout);
  const uint32_t own_count = threadIdx.x < kDigits ? ranks.start(threadIdx.x + 1) - ranks.start(threadIdx.x) : 0;
  if (threadIdx.x < kDigits && number > 0) status.publish(own_count, /*with_earlier=*/false);
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (i >= tile.items) break;
    places[i] += ranks.own_start(digit_of(keys[i], shift));
    sorted_keys[places[i]] = static_cast<Bits>(keys[i]);
  }
  uint32_t positions[kItems];
  const uint32_t* source = layout.positions[(done + 1) % 2] + row_start + first;
#pragma unroll
  for (int i = 0; i < kItems; ++i)
    positions[i] = Positions && done > 0 && i < count ? source[i * kWarpThreads] : first + i * kWarpThreads;
  if (threadIdx.x < kDigits) {
    const uint32_t start = number > 0
                               ? status.sum_earlier()
                               : start_in_row(layout.counts + (int64_t{row} * sizeof(Bits) + layout.pass) * kDigits);
    status.publish(start + own_count, /*with_earlier=*/true);
    moves[threadIdx.x] = start - ranks.start(threadIdx.x);
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    if (Positions && i < tile.items) sorted_positions[places[i]] = positions[i];
  }
  __syncthreads();

  const auto for_each_key = [&](const auto& send) {
    const uint32_t size = min<uint32_t>(tile.size(), rows.length - tile_start);
#pragma unroll 4
    for (uint32_t place = threadIdx.x; place < size; place += blockDim.x) {
      const Bits key = sorted_keys[place];
      send(place + moves[digit_of(key, shift)], key, Positions ? sorted_positions[place] : 0);
    }
  };
  if (!Positions || varying >> shift >= kDigits) {
    Bits* keys_out = reinterpret_cast<Bits*>(layout.keys[done % 2]) + row_start;
    uint32_t* positions_out = layout.positions[done % 2] + row_start;
    return for_each_key([&](uint32_t rank, Bits key, uint32_t position) {
      keys_out[rank] = key;
      if (Positions) positions_out[rank] = position;
    });
  }
  for_each_key([&](uint32_t rank, Bits key, uint32_t position) {
    if (rank >= rows.count) return;
    const int64_t place = int64_t{row} * rows.count + rank;
    rows.short_positions ? write_result<Bits, int16_t>(rows, row, place, key, position)
                         : write_result<Bits>(rows, row, place, key, position);
  });
}

}  // namespace tensor::kernels
