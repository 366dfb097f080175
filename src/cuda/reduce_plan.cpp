#include "src/cuda/reduce_plan.h"

#include <span>

#include "src/cuda/walk_plan.h"

namespace tensor::cuda {
namespace {

using kernels::kBlockThreads;
using kernels::kVectorBytes;
using kernels::kWarpThreads;

/// An H100's. Splits aim for exactly one wave of blocks there: more only add partial results.
constexpr int64_t kMultiprocessors = 132;
/// A thread with fewer loads than this spends more on merging than on reading.
constexpr int64_t kLoadsPerThread = 8;
/// Splitting costs a second launch, which only a thread with this many loads ahead of it is slower than.
constexpr int64_t kLoadsWorthSplitting = 32;

/// The offsets within a group of columns are 32 bits wide.
constexpr int64_t kMaxColumnStride = 1 << 23;

int64_t floor_power_of_two(int64_t n) { return power_below(std::max<int64_t>(n, 1)); }

int64_t element_bytes(const Loop& loop) { return static_cast<int64_t>(elementSize(loop.dtypes[0])); }

/// The bits that are set in any of the input's strides from `first_dim` on.
uintptr_t stride_bits(const Loop& loop, int first_dim) {
  uintptr_t bits = 0;
  for (int dim = first_dim; dim < loop.rank; ++dim) {
    if (loop.dims[dim].size > 1) bits |= static_cast<uintptr_t>(loop.dims[dim].strides[0]);
  }
  return bits;
}

int64_t count_splits(int64_t blocks, int64_t resident_blocks, int64_t loads_per_thread) {
  if (loads_per_thread < kLoadsWorthSplitting) return 1;
  return std::clamp<int64_t>(kMultiprocessors * resident_blocks / blocks, 1, loads_per_thread / kLoadsPerThread);
}

/// Ranges that start at a multiple of `threads`, so that a split's accesses are as aligned as the first's.
kernels::Splits deal(int64_t count, int64_t splits, int64_t threads) {
  return {static_cast<uint32_t>(count), static_cast<uint32_t>(round_up(ceil_div(count, splits), threads))};
}

ReducePlan plan_rows(const Loop& kept, const Loop& reduced, const char* input) {
  kernels::RowLayout layout;
  const int64_t length = reduced.dims[0].size;
  layout.input = input;
  layout.element_stride = reduced.dims[0].strides[0];
  layout.run_length = static_cast<int32_t>(length);
  for (int dim = 1; dim < reduced.rank; ++dim)
    layout.runs.append(reduced.dims[dim].size, {reduced.dims[dim].strides[0]});

  const int64_t width = kVectorBytes / element_bytes(kept);
  const bool aligned =
      (reinterpret_cast<uintptr_t>(input) | stride_bits(kept, 0) | stride_bits(reduced, 1)) % kVectorBytes == 0;
  // A misaligned run has up to two vectors' worth of edges, so it has to be a few vectors long to gain from any.
  const bool has_vectors = layout.element_stride == element_bytes(kept) && length >= (aligned ? 1 : 4) * width;
  const int64_t vectors = has_vectors ? length / width : 0;
  const int64_t edges = !has_vectors ? length : length % width + (aligned ? 0 : width);

  const int64_t runs = reduced.numel() / length;
  const int64_t slots = runs * (vectors + edges);
  // A short row is one batch of loads for each thread. Once a team reads whole cache lines, its threads take more.
  constexpr int64_t kBatch = 4;
  constexpr int64_t kLanesPerLine = 8;
  int64_t team = floor_power_of_two(std::max(slots / (2 * kLoadsPerThread), std::min(slots / kBatch, kLanesPerLine)));
  // Few results get larger teams, as there are threads to spare.
  while (team < slots && team * kept.numel() < 2 * kMultiprocessors * kBlockThreads) team *= 2;
  team = std::min<int64_t>(team, kBlockThreads);
  layout.team_log2 = log2_of(team);

  const int64_t blocks = ceil_div(kept.numel() * team, kBlockThreads);
  const int64_t splits = count_splits(blocks, kernels::kResidentRowBlocks, slots / team);
  layout.vectors = {kernels::Divider(std::max<int64_t>(vectors, 1)), deal(runs * vectors, splits, team)};
  layout.edges = {kernels::Divider(std::max<int64_t>(edges, 1)), deal(runs * edges, splits, 1)};
  return {layout, blocks, splits};
}

ReducePlan plan_columns(const Loop& kept, const Loop& reduced, const char* input, int64_t state_bytes) {
  kernels::ColumnLayout layout;
  const int64_t columns = kept.dims[0].size;
  const int64_t width = kernels::column_width(element_bytes(kept));
  const int64_t group_bytes = width * element_bytes(kept);
  // With few rows the stores matter as much as the loads, and a warp's are whole sectors only if groups interleave.
  const bool interleaves = reduced.numel() < kLoadsPerThread && columns >= width * kBlockThreads;
  const int64_t spacing = interleaves ? kWarpThreads : 1;
  const int64_t groups_per_line = round_up(ceil_div(columns, width), spacing);
  layout.spacing_log2 = log2_of(spacing);
  layout.input = input;
  layout.column_stride = static_cast<int32_t>(kept.dims[0].strides[0] * spacing);
  layout.columns = static_cast<int32_t>(columns);
  layout.groups_per_line = kernels::Divider(groups_per_line);
  layout.vector =
      layout.column_stride == element_bytes(kept) && columns % width == 0 &&
      (reinterpret_cast<uintptr_t>(input) | stride_bits(kept, 1) | stride_bits(reduced, 0)) % group_bytes == 0;
  const Loop::Dim& run = reduced.dims[longest_dim(reduced, 0)];
  layout.run_length = kernels::Divider(run.size);
  layout.row_stride = run.strides[0];
  for (const Loop::Dim& dim : std::span(reduced.dims, reduced.rank)) {
    if (&dim != &run) layout.runs.append(dim.size, {dim.strides[0]});
  }

  // Segments of this length use DRAM well. The threads left over share the rows, if there are enough rows.
  constexpr int64_t kSegmentBytes = 512;
  const int64_t rows = reduced.numel();
  const int64_t useful_lanes = std::min(power_above(groups_per_line), kSegmentBytes / group_bytes);
  const int64_t sharers =
      std::min(std::max<int64_t>(kBlockThreads / useful_lanes, 1), floor_power_of_two(run.size / kLoadsPerThread));
  const int64_t lanes = kBlockThreads / sharers;
  layout.lanes_log2 = log2_of(lanes);

  const int64_t blocks = ceil_div(kept.numel() / columns * groups_per_line, lanes);
  const int64_t splits = count_splits(blocks, kernels::resident_column_blocks(state_bytes), rows / sharers);
  layout.rows = deal(rows, splits, sharers);
  return {layout, blocks, splits};
}

}  // namespace

kernels::ReduceTargets plan_targets(const Loop& kept, const math::ReduceParameters& parameters) {
  kernels::ReduceTargets targets;
  targets.count = static_cast<uint32_t>(kept.numel());
  for (int dim = 0; dim < kept.rank; ++dim) {
    const int64_t* strides = kept.dims[dim].strides;
    targets.kept.append(kept.dims[dim].size, {strides[0], strides[1], strides[2]});
  }
  targets.first = {{kept.data[1], kept.data[2]}, {kept.dtypes[1], kept.dtypes[2]}};
  targets.parameters = parameters;
  targets.partials = nullptr;
  return targets;
}

ReducePlan plan_reduce(const Loop& kept, const Loop& reduced, const char* input, int64_t state_bytes) {
  const int64_t kept_stride = kept.dims[0].strides[0];
  const bool kept_is_faster =
      kept.dims[0].size > 1 && kept_stride != 0 && kept_stride <= kMaxColumnStride &&
      (kept_stride < reduced.dims[0].strides[0] || reduced.dims[0].strides[0] == 0 || reduced.numel() == 1);
  return kept_is_faster ? plan_columns(kept, reduced, input, state_bytes) : plan_rows(kept, reduced, input);
}

MergePlan plan_merge(int64_t results, int64_t splits) {
  // Latency is all that counts here, so each thread gets one batch of loads if the block has enough threads.
  constexpr int64_t kSplitsPerThread = 4;
  const int64_t lanes =
      kBlockThreads / std::min<int64_t>(power_above(ceil_div(splits, kSplitsPerThread)), kBlockThreads);
  return {{static_cast<uint32_t>(splits), log2_of(lanes)}, ceil_div(results, lanes)};
}

}  // namespace tensor::cuda
