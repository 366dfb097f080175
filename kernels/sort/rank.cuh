#pragma once

// One stable pass of a radix sort within a tile. Lanes find those with the same digit by votes, so no digit is slower
// than another, and each warp keeps its own counters.

#include "kernels/common/pack.cuh"
#include "kernels/sort/rows.cuh"

namespace tensor::kernels {

template <class Key>
TENSOR_INLINE uint32_t digit_of(Key key, int shift) {
  return static_cast<uint32_t>(key >> shift) & (kDigits - 1);
}

/// The lanes that have this lane's digit.
TENSOR_INLINE uint32_t lanes_with(uint32_t digit) {
  uint32_t peers = kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) {
    uint32_t alike;
    // Written out, this is a vote and a conditional inversion. The compiler makes three instructions more of it.
    asm volatile(
        "{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
        "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
        : "=&r"(alike)
        : "r"(digit), "r"(1U << bit));
    peers &= alike;
  }
  return peers;
}

class TileRanks {
 public:
  TENSOR_INLINE TileRanks(const RadixTile& tile, char* shared)
      : tile_(tile), counters_(reinterpret_cast<uint16_t*>(shared)) {}

  /// The place in the tile of this thread's first key. Its others follow a warp apart.
  TENSOR_INLINE uint32_t first_place() const { return warp_number() * tile_.items * kWarpThreads + lane_number(); }

  /// The whole block calls this. It calls `keep(i, rank)` with each key's rank among those of its warp and digit.
  template <class Key, int N, class Keep>
  TENSOR_INLINE void count(const Key (&keys)[N], int shift, const Keep& keep) const {
    uint16_t* own = counters_ + warp_number() * kDigits;
    const uint32_t lanes_below = (1U << lane_number()) - 1;
    reinterpret_cast<Counts*>(own)[lane_number()] = {};
    __syncwarp();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i >= tile_.items) break;
      const uint32_t digit = digit_of(keys[i], shift);
      const uint32_t peers = lanes_with(digit);
      const uint32_t rank = own[digit] + __popc(peers & lanes_below);
      __syncwarp();
      if (peers >> lane_number() == 1) own[digit] = static_cast<uint16_t>(rank + 1);
      __syncwarp();
      keep(i, rank);
    }
    __syncthreads();
    if (warp_number() == 0) turn_counts_into_starts();
    __syncthreads();
  }

  /// Where this warp's keys with a digit start in the sorted tile.
  TENSOR_INLINE uint32_t own_start(uint32_t digit) const { return counters_[warp_number() * kDigits + digit]; }
  /// The same for those of all warps. The digit may be one past the last.
  TENSOR_INLINE uint32_t start(uint32_t digit) const { return digit < kDigits ? counters_[digit] : tile_.size(); }

 private:
  /// A lane's eight counters of one warp. They are added two at a time, as no sum leaves 16 bits.
  using Counts = Pack<uint32_t, 4>;

  TENSOR_INLINE void turn_counts_into_starts() const {
    Counts* column = reinterpret_cast<Counts*>(counters_) + lane_number();
    const auto add = [](Counts& sum, const Counts& term) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sum.words[i] += term.words[i];
    };
    Counts totals{};
#pragma unroll 4
    for (int warp = 0; warp < tile_.warps; ++warp) add(totals, column[warp * kWarpThreads]);
    const uint32_t pairs = totals.words[0] + totals.words[1] + totals.words[2] + totals.words[3];
    const uint32_t all = (pairs & 0xFFFF) + (pairs >> 16);
    uint32_t next = warp_prefix_sum(all) - all;
    Counts starts;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t second = next + (totals.words[i] & 0xFFFF);
      starts.words[i] = second << 16 | next;
      next = second + (totals.words[i] >> 16);
    }
#pragma unroll 4
    for (int warp = 0; warp < tile_.warps; ++warp) {
      const Counts counts = column[warp * kWarpThreads];
      column[warp * kWarpThreads] = starts;
      add(starts, counts);
    }
  }

  const RadixTile& tile_;
  uint16_t* counters_;
};

}  // namespace tensor::kernels
