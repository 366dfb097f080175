#pragma once

// What comes before a thread's rows: from the lanes below it, the warps before it, and earlier tiles.

#include "kernels/common/warp.cuh"
#include "kernels/scan/layout.h"

namespace tensor::kernels {

/// A total that passes between blocks. Each word travels with its own mark, so no fence is needed.
template <class State>
struct Mailbox {
  static constexpr uint64_t kSent = uint64_t{1} << 32;

  volatile uint64_t marked[Words<State>::kCount];

  TENSOR_INLINE void send(const State& state) {
    const Words<State> words = Words<State>::of(state);
#pragma unroll
    for (int i = 0; i < words.kCount; ++i) marked[i] = kSent | words.word[i];
  }

  /// Blocks start in order, so the sender is running or done.
  TENSOR_INLINE State receive() const {
    constexpr unsigned kPauseNanoseconds = 100;
    for (Words<State> words;; __nanosleep(kPauseNanoseconds)) {
      uint64_t all = kSent;
#pragma unroll
      for (int i = 0; i < words.kCount; ++i) {
        const uint64_t word = marked[i];
        all &= word;
        words.word[i] = static_cast<uint32_t>(word);
      }
      if (all != 0) return words.value();
    }
  }
};

/// Lives in shared memory, and the whole block calls its functions.
template <class State>
class Carries {
 public:
  struct Tile {
    uint32_t number;
    uint32_t strip;
    int width_log2;
    int64_t height;
    /// How many rows of its first scan come before it.
    int64_t rows_before;
  };

  /// `tail` is the state of a thread's rows since the last start of a scan, and `starts` whether it has such a start.
  TENSOR_INLINE State before(const ScanLayout& layout, const Tile& tile, State tail, bool starts) {
    const int width = 1 << tile.width_log2;
    const int column = lane_number() & (width - 1);
    const int first_lane = lane_number() - column;
    const uint32_t starting = __ballot_sync(kAllLanes, starts);
    const uint32_t starting_below = starting & ((1U << first_lane) - 1);
    const int reach =
        starts ? 0 : first_lane - (starting_below == 0 ? 0 : 32 - __clz(static_cast<int>(starting_below)) - width);
#pragma unroll
    for (int distance = 1; distance < kWarpThreads; distance *= 2) {
      if (distance < width) continue;
      const State lower = from_lower_lane(tail, distance);
      if (distance <= reach) tail.merge(lower);
    }
    const State lower = from_lower_lane(tail, width);
    State result = first_lane == 0 ? State() : lower;
    if (first_lane == kWarpThreads - width) warps_[warp_number()][column] = Words<State>::of(tail);
    if (lane_number() == 0) starts_[warp_number()] = starting != 0;
    __syncthreads();

    State earlier;
    bool open = true;
#pragma unroll 1
    for (int warp = warp_number() - 1; warp >= 0 && open; --warp) {
      earlier.merge(warps_[warp][column].value());
      open = !starts_[warp];
    }
    if (layout.totals != nullptr) {
      if (starting == 0) tail.merge(earlier);
      const State carry = exchange(layout, tile, tail, open && starting == 0);
      if (open) earlier.merge(carry);
    }
    if (starting_below == 0) result.merge(earlier);
    return result;
  }

 private:
  /// Publishes the last threads' `total`, which continues earlier tiles if it is `open`, and returns the carry.
  TENSOR_INLINE State exchange(const ScanLayout& layout, const Tile& tile, State total, bool open) {
    const TileNumber number{tile.number, std::countr_zero<unsigned>(kBlockThreads) - tile.width_log2};
    const uint32_t group = threadIdx.x >> tile.width_log2;
    const uint32_t column = threadIdx.x & ((1U << tile.width_log2) - 1);
    const auto mailbox = [&](int64_t other) -> Mailbox<State>& {
      return reinterpret_cast<Mailbox<State>*>(
          layout.totals)[((other * layout.strips.divisor() + tile.strip) << tile.width_log2) + column];
    };
    const auto collect = [&](int digit, int end) {
      State state;
#pragma unroll 1
      for (; digit < end && number.has_digit(digit); ++digit) {
        const int64_t other = number.earlier_tile(digit, group);
        if (other >= 0 && (tile.number - 1 - other) * tile.height < tile.rows_before)
          state.merge(mailbox(other).receive());
      }
      return merge_groups(state, tile.width_log2, column);
    };

    const int covered = number.covered_digits();
    State carry;
    if (tile.rows_before > 0 && covered > 0) carry = collect(0, covered);
    if (open) total.merge(carry);
    if (group == (kBlockThreads - 1U) >> tile.width_log2) mailbox(tile.number).send(total);
    if (tile.rows_before > 0) carry.merge(collect(covered, INT32_MAX));
    return carry;
  }

  TENSOR_INLINE State merge_groups(State state, int width_log2, uint32_t column) {
#pragma unroll
    for (int mask = 1; mask < kWarpThreads; mask *= 2) {
      if (mask >> width_log2 != 0) state.merge(from_opposite_lane(state, mask));
    }
    __syncthreads();
    if (lane_number() >> width_log2 == 0) warps_[warp_number()][column] = Words<State>::of(state);
    __syncthreads();
    State all;
#pragma unroll 4
    for (int warp = 0; warp < kBlockWarps; ++warp) all.merge(warps_[warp][column].value());
    return all;
  }

  Words<State> warps_[kBlockWarps][kWarpThreads];
  bool starts_[kBlockWarps];
};

}  // namespace tensor::kernels
