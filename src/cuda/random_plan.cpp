#include "src/cuda/random_plan.h"

#include <algorithm>
#include <numeric>

#include "src/cuda/walk_plan.h"

namespace tensor::cuda {
namespace {

using kernels::DrawLayout;

constexpr int64_t kPacket = DrawLayout::kPacket;

static_assert(DrawLayout::kPosition == DrawCall::kPosition && DrawLayout::kOutput == DrawCall::kOutput &&
              DrawLayout::kFirstTensor == DrawCall::kFirstTensor && DrawLayout::kThreadInRow == kMaxOperands &&
              DrawLayout::kMaxRank == kMaxRank);

/// Enough to repay locating the row, while the GPU stays full and neighbouring threads write neighbouring memory.
int64_t packets_per_thread(const Loop& loop, int64_t packets_per_row, bool along_memory) {
  constexpr int64_t kMost = 16;
  const int64_t spare = loop.numel() / (kPacket * kernels::kBlockThreads * kBlocksToFillGpu);
  return std::clamp<int64_t>(along_memory ? std::min(spare, packets_per_row / kernels::kWarpThreads) : spare, 1, kMost);
}

}  // namespace

Grid plan_draw(const DrawCall& call, ScalarType operand_dtype, DrawLayout& layout) {
  const Loop& loop = call.loop;
  layout.law = call.law;
  layout.source = call.source;
  layout.row_length = loop.dims[0].size;
  const bool aligned_rows = loop.rank == 1 || layout.row_length % kPacket == 0;
  layout.vectors = aligned_rows;
  for (int operand = 0; operand < kMaxOperands; ++operand) {
    layout.data[operand] = loop.data[operand];
    layout.dtypes[operand] = loop.dtypes[operand];
    layout.element_strides[operand] = loop.dims[0].strides[operand];
    if (loop.data[operand] == nullptr) continue;
    layout.vectors &=
        has_vectors(loop, operand, kPacket) && (operand == DrawCall::kOutput || loop.dtypes[operand] == operand_dtype);
  }

  int order[kMaxRank] = {};
  std::iota(order, order + loop.rank, 0);
  std::sort(order, order + loop.rank, [&](int a, int b) {
    return loop.dims[a].strides[DrawCall::kOutput] < loop.dims[b].strides[DrawCall::kOutput];
  });
  const int64_t packets = ceil_div(layout.row_length + (aligned_rows ? 0 : kPacket - 1), kPacket);
  const int64_t steps = packets_per_thread(loop, packets, order[0] == 0);
  int64_t row_threads = ceil_div(packets, steps);
  // Each step of a warp then covers whole lines.
  if (steps > 1 && row_threads > 8 * kernels::kWarpThreads) row_threads = round_up(row_threads, kernels::kWarpThreads);
  layout.spacing = row_threads * kPacket;
  layout.thread_count = loop.numel() / layout.row_length * row_threads;

  layout.rank = loop.rank;
  for (int i = 0; i < loop.rank; ++i) {
    const Loop::Dim& dim = loop.dims[order[i]];
    layout.dims[i] = {kernels::WideDivider(order[i] == 0 ? row_threads : dim.size), {}};
    if (order[i] == 0) {
      layout.dims[i].strides.column[DrawLayout::kThreadInRow] = 1;
    } else {
      std::ranges::copy(dim.strides, layout.dims[i].strides.column);
    }
  }
  return {ceil_div(layout.thread_count, kernels::kBlockThreads)};
}

}  // namespace tensor::cuda
