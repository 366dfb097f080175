#pragma once

// Reduces along the fast dimension. A team of 1 to 256 consecutive threads owns one result, or one split of it, and
// its threads take consecutive vectors, so short rows fill a warp as well as long ones do.

#include "kernels/common/pack.cuh"
#include "kernels/reduce/merge.cuh"

namespace tensor::kernels {

/// One thread's share of the vectors, or of the edges, of the runs that start at `first_run`.
template <class Reducer, class T, bool IsVector>
TENSOR_INLINE void sweep_slots(const RowLayout& layout, const char* first_run, StateOf<Reducer, T>& state) {
  constexpr int kWidth = IsVector ? kVectorBytes / sizeof(T) : 1;
  constexpr int kLoads = loads_in_flight<Reducer>(kVectorBytes);
  const Splits& splits = (IsVector ? layout.vectors : layout.edges).splits;
  const uint32_t team = 1U << layout.team_log2;
  const uint32_t end = splits.end(blockIdx.y);
#pragma unroll 1
  for (uint32_t first = splits.begin(blockIdx.y) + (threadIdx.x & (team - 1)); first < end; first += kLoads * team) {
    Pack<T, kWidth> packs[kLoads];
    int32_t positions[kLoads];
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      const RowLayout::Slot slot = layout.locate<IsVector, sizeof(T)>(first_run, first + k * team);
      positions[k] = first + k * team < end ? slot.position : -1;
      if (positions[k] >= 0) packs[k] = Pack<T, kWidth>::load(slot.address);
    }
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      if (positions[k] < 0) continue;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) state.push(math::widen(packs[k][i]), positions[k] + i);
    }
  }
}

template <class Reducer, class T>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(kResidentRowBlocks))
    reduce_rows(const __grid_constant__ RowLayout layout, const __grid_constant__ ReduceTargets targets) {
  using State = StateOf<Reducer, T>;
  const uint32_t team = 1U << layout.team_log2;
  const uint32_t result = blockIdx.x * (kBlockThreads >> layout.team_log2) + (threadIdx.x >> layout.team_log2);
  const auto offsets = targets.kept.locate(result);
  const char* first_run = layout.input + offsets.column[0];
  State state = State::initial(targets.parameters);
  wait_for_earlier_kernels();
  if (result < targets.count) {
    sweep_slots<Reducer, T, /*IsVector=*/true>(layout, first_run, state);
    if (layout.edges.splits.count > 0) {
      // A state of their own, as positions have to increase within one.
      State edges = State::initial(targets.parameters);
      sweep_slots<Reducer, T, /*IsVector=*/false>(layout, first_run, edges);
      state.merge(edges);
    }
  }
  state = merge_threads(state, 1, team);
  if ((threadIdx.x & (team - 1)) == 0 && result < targets.count) deliver(targets, result, offsets, state);
}

}  // namespace tensor::kernels
