#pragma once

// Radix selection by one block, of a whole row or of each chunk's share of the first few ranks; and by all the blocks
// of a long row together.

#include "kernels/sort/chunk.cuh"

namespace tensor::kernels {

/// What the finished chunks of a long row tell the later ones. Most of those have fewer than `count` keys within the
/// best bound so far, and then keep these and any others, with no digit counted. Which others depends on timing, but
/// none of them is among the row's first.
template <class Bits>
class RowBound {
 public:
  TENSOR_INLINE RowBound(const SelectLayout& layout, uint32_t row)
      : count_(layout.rows.count), complement_(layout.bounds == nullptr ? nullptr : layout.bounds + row) {
    if (complement_ != nullptr && threadIdx.x == 0) known_ = *static_cast<volatile uint64_t*>(complement_);
  }

  /// The whole block calls this. It leaves `state` alone unless the bound settles it.
  TENSOR_INLINE void apply(const Chunk<Bits>& chunk, Selected& state) const {
    __shared__ uint64_t known;
    __shared__ uint32_t within;
    if (complement_ == nullptr || chunk.length() < count_) return;
    if (threadIdx.x == 0) {
      known = known_;
      within = 0;
    }
    __syncthreads();
    if (~known >= kLastKey<Bits>) return;
    Selected beyond{~known + 1, 0, 0, /*done=*/true, /*open=*/true};
    const uint32_t in_warp = warp_sum(chunk.tally(beyond) >> 16);
    if (lane_number() == 0) atomicAdd(&within, in_warp);
    __syncthreads();
    beyond.rank = count_ - within - 1;
    if (within < count_) state = beyond;
  }

  TENSOR_INLINE void tighten(const Chunk<Bits>& chunk, const Selected& state) const {
    if (complement_ == nullptr || threadIdx.x != 0 || chunk.length() < count_ || state.open) return;
    atomicMax(reinterpret_cast<unsigned long long*>(complement_), ~(state.prefix + ((uint64_t{1} << state.shift) - 1)));
  }

 private:
  uint32_t count_;
  uint64_t* complement_;
  uint64_t known_ = 0;
};

/// A block's counts in shared memory. The whole block makes this, and meets once they are cleared.
struct BlockCounts {
  TENSOR_INLINE explicit BlockCounts(char* room) : shared(room) {
    own() = {};
    if (threadIdx.x == 0) nans() = 0;
    __syncthreads();
  }

  TENSOR_INLINE Bins& own() const { return reinterpret_cast<Bins*>(shared)[threadIdx.x]; }
  TENSOR_INLINE static uint32_t& nans() {
    __shared__ uint32_t count;
    return count;
  }

  char* shared;
};

/// The whole block calls this. For `alone`, see Chunk.
template <class Bits>
TENSOR_INLINE void select_from_chunk(const SelectLayout& layout, uint32_t row, uint32_t number, bool alone,
                                     const BlockCounts& counts) {
  const SortRows& rows = layout.rows;
  const RowBound<Bits> bound(layout, row);
  const Chunk<Bits> chunk(layout, row, number, alone);
  if (const uint32_t nans = chunk.count_nans(); nans > 0) atomicAdd(&counts.nans(), nans);
  Selected state = start_selecting<Bits>(rows, 0);
  bound.apply(chunk, state);
  for (bool first = true; !state.done; first = false) {
    chunk.count_digits(state, reinterpret_cast<uint32_t*>(counts.shared));
    __syncthreads();
    const Bins bins = counts.own();
    counts.own() = {};
    // A row's last chunk may be shorter than the count.
    if (first) state.rank = min(start_selecting<Bits>(rows, counts.nans()).rank, chunk.length() - 1);
    state = choose_digit(rows, state, bins);
  }
  bound.tighten(chunk, state);
  // The bins have room to list half of what the threads can hold, and no more is ever selected.
  chunk.write_chosen(state, int64_t{row} * layout.kept_per_row + number * rows.count, 0, 0,
                     reinterpret_cast<uint16_t*>(counts.shared));
}

template <class Bits>
__global__ void __launch_bounds__(kMostSelectThreads, 2) select_in_block(const __grid_constant__ SelectLayout layout) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  const auto [row, number] = layout.chunks_per_row.divide(blockIdx.x);
  const BlockCounts counts(shared);
  wait_for_earlier_kernels();
  layout.lookahead.prefetch();
  select_from_chunk<Bits>(layout, row, number, /*alone=*/false, counts);
}

/// The state before the launch's pass. Every block works it out from the bins of the pass before, and one records it.
template <class Bits>
TENSOR_INLINE Selected catch_up(const GridSelectLayout& layout, uint32_t row, bool records) {
  const SortRows& rows = layout.chunks.rows;
  if (layout.pass == 0) return start_selecting<Bits>(rows, 0);
  const int64_t earlier = (layout.pass - 1) * rows.rows + row;
  Selected state = layout.pass == 1 ? start_selecting<Bits>(rows, layout.nans[row]) : layout.states[earlier];
  if (!state.done)
    state =
        choose_digit(rows, state, reinterpret_cast<const Bins*>(layout.bins)[earlier * kBlockThreads + threadIdx.x]);
  if (records && threadIdx.x == 0) layout.states[earlier + rows.rows] = state;
  return state;
}

/// Whether the prefix says all that the caller wants to know.
template <class Bits>
TENSOR_INLINE bool needs_no_position(const SortRows& rows, const Selected& state) {
  return rows.positions == nullptr && rows.count == 1 && state.shift == 0 &&
         !rows.ordering.is_shared<Bits>(static_cast<KeyOf<Bits>>(state.prefix));
}

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(4))
    count_row_digits(const __grid_constant__ GridSelectLayout layout) {
  __shared__ __align__(kVectorBytes) uint32_t bins[GridSelectLayout::kBins];
  const uint32_t chunks = layout.chunks.chunks_per_row.divisor();
  const auto [row, part] = layout.counters_per_row.divide(blockIdx.x);
  reinterpret_cast<Bins*>(bins)[threadIdx.x] = {};
  __syncthreads();

  wait_for_earlier_kernels();
  const Selected state = catch_up<Bits>(layout, row, part == 0);
  if (state.done) return;
  for (uint32_t turn = part; turn < chunks; turn += layout.counters_per_row.divisor()) {
    // Every other pass goes backwards, and so starts with what is still in the cache.
    const uint32_t number = layout.pass % 2 == 0 ? turn : chunks - 1 - turn;
    uint8_t& exhausted = layout.exhausted[int64_t{row} * chunks + number];
    if (layout.pass > 1 && exhausted != 0) continue;
    const Chunk<Bits> chunk(layout.chunks, row, number);
    const bool any = chunk.count_digits(state, bins);
    if (layout.pass > 0) {
      if (__syncthreads_or(any) == 0 && threadIdx.x == 0) exhausted = 1;
    } else if (const uint32_t nans = chunk.count_nans(); nans > 0) {
      atomicAdd(&layout.nans[row], nans);
    }
  }
  __syncthreads();
  uint32_t* row_bins = layout.bins + (layout.pass * layout.chunks.rows.rows + row) * GridSelectLayout::kBins;
  for (uint32_t bin = threadIdx.x; bin < GridSelectLayout::kBins; bin += kBlockThreads) {
    if (bins[bin] != 0) atomicAdd(&row_bins[bin], bins[bin]);
  }
}

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(4))
    tally_chunks(const __grid_constant__ GridSelectLayout layout) {
  const SortRows& rows = layout.chunks.rows;
  const uint32_t chunks = layout.chunks.chunks_per_row.divisor();
  const auto [row, part] = layout.counters_per_row.divide(blockIdx.x);
  wait_for_earlier_kernels();
  const Selected state = catch_up<Bits>(layout, row, part == 0);
  if (needs_no_position<Bits>(rows, state)) return;
  for (uint32_t number = part; number < chunks; number += layout.counters_per_row.divisor()) {
    const int64_t at = int64_t{row} * chunks + number;
    if (rows.count == 1 && layout.exhausted[at] != 0) continue;
    const uint32_t both = warp_sum(Chunk<Bits>(layout.chunks, row, number).tally(state));
    if (lane_number() == 0)
      atomicAdd(reinterpret_cast<unsigned long long*>(&layout.tallies[at]),
                uint64_t{both >> 16} << 32 | (both & 0xFFFF));
  }
}

/// By now the tallies are running sums along each row.
template <class Bits>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(4))
    write_from_chunks(const __grid_constant__ GridSelectLayout layout) {
  const SortRows& rows = layout.chunks.rows;
  const auto [row, number] = layout.chunks.chunks_per_row.divide(blockIdx.x);
  wait_for_earlier_kernels();
  const Selected state = layout.states[layout.pass * rows.rows + row];
  if (needs_no_position<Bits>(rows, state)) {
    if (number == 0 && threadIdx.x == 0) write_result<Bits>(rows, row, row, static_cast<KeyOf<Bits>>(state.prefix), 0);
    return;
  }
  __shared__ uint16_t list[kBlockThreads * select_items(sizeof(Bits))];
  const uint64_t before = number == 0 ? 0 : layout.tallies[blockIdx.x - 1];
  const auto among = static_cast<uint32_t>(before);
  if (rows.count == 1 && (among > state.rank || static_cast<uint32_t>(layout.tallies[blockIdx.x]) <= state.rank))
    return;
  Chunk<Bits>(layout.chunks, row, number)
      .write_chosen(state, int64_t{row} * rows.count, static_cast<uint32_t>(before >> 32), among, list);
}

}  // namespace tensor::kernels
