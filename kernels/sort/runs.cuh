#pragma once

// The mode of long sorted rows. A thread owns the runs that end in a few consecutive ranks.

#include "kernels/sort/rows.cuh"

namespace tensor::kernels {

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads) find_longest_runs(const __grid_constant__ RunsOfRowsLayout layout) {
  const SortRows& rows = layout.rows;
  const auto [row, part] = layout.blocks_per_row.divide(blockIdx.x);
  const uint32_t first = (part * kBlockThreads + threadIdx.x) * RunsOfRowsLayout::kPerThread;
  const auto* sorted = reinterpret_cast<const Bits*>(rows.input + row * rows.row_stride);
  wait_for_earlier_kernels();
  const auto key_at = [&](uint32_t rank) { return rows.ordering.key_of(sorted[rank]); };
  const math::Run run = longest_in_team(
      math::longest_run(key_at, first, min(first + RunsOfRowsLayout::kPerThread, rows.length), rows.length),
      kWarpThreads);
  auto* longest = reinterpret_cast<unsigned long long*>(&layout.longest[row].order);
  if (lane_number() == 0 && run.order > *static_cast<volatile unsigned long long*>(longest))
    atomicMax(longest, run.order);
}

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads) write_longest_runs(const __grid_constant__ RunsOfRowsLayout layout) {
  const int64_t row = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  wait_for_earlier_kernels();
  if (row < layout.rows.rows) copy_result<Bits>(layout.rows, row, row, layout.longest[row].last());
}

}  // namespace tensor::kernels
