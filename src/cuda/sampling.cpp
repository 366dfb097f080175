#include "kernels/sampling/layout.h"
#include "src/cuda/backend.h"
#include "src/cuda/queue.h"
#include "src/cuda/random_kernels.h"
#include "src/cuda/walk_plan.h"

namespace tensor::cuda {
namespace {

using kernels::Divider;
using kernels::kBlockThreads;
using kernels::kWarpThreads;
using kernels::WeightsLayout;

/// Threads for `items`: a power of two within a warp, or whole warps.
int64_t threads_for(int64_t items) {
  return items <= kWarpThreads ? power_above(items) : round_up(items, kWarpThreads);
}

/// A row's draws are shared among blocks only as far as that fills the GPU, as each block repeats some of its sums.
Divider parts_for(const WeightsLayout& layout, int64_t threads) {
  return Divider(std::min(ceil_div(layout.rows.count, threads), ceil_div(2 * kBlocksToFillGpu, layout.rows.rows)));
}

void draw_on_chip(const Queue& queue, const WeightKernels& compiled, WeightsLayout layout) {
  const int64_t team = threads_for(std::max(layout.groups, std::min<int64_t>(layout.rows.count, kBlockThreads)));
  const int64_t threads = team > kWarpThreads ? team : 4 * kWarpThreads;
  layout.team = Divider(team);
  layout.parts = parts_for(layout, team);
  queue.launch(compiled.on_chip, {ceil_div(layout.rows.rows, threads / team) * layout.parts.divisor(), 1, 0, threads},
               layout);
}

void draw_from_chunks(const Queue& queue, const WeightKernels& compiled, WeightsLayout layout) {
  const int64_t rows = layout.rows.rows;
  const Memory running = queue.allocate(rows * layout.groups * static_cast<int64_t>(sizeof(double)));
  layout.running = reinterpret_cast<double*>(running.data());
  layout.groups_per_chunk = narrow(even_part(layout.groups, kBlockThreads, kWarpThreads));
  const int64_t chunks = ceil_div(layout.groups, layout.groups_per_chunk);
  layout.chunks = Divider(chunks);
  const int64_t threads = std::min<int64_t>(round_up(std::max(chunks, layout.rows.count), kWarpThreads), kBlockThreads);
  layout.parts = parts_for(layout, threads);
  queue.launch(compiled.sum_chunks, {rows * chunks, 1, 0, layout.groups_per_chunk}, layout);
  queue.launch(compiled.from_chunks, {rows * layout.parts.divisor(), 1, 0, threads}, layout);
}

/// Enough blocks that a row's passes come from the cache, and more while that leaves the GPU idle.
int64_t blocks_per_row(const math::TokenRows& rows, int64_t most) {
  constexpr int64_t kMostPerBlock = 32768;
  constexpr int64_t kLeastPerBlock = 8192;
  const int64_t idle = power_below(std::max<int64_t>(kBlocksToFillGpu / 4 / rows.rows, 1));
  return std::min({std::max(power_above(ceil_div(rows.length, kMostPerBlock)), idle),
                   power_above(ceil_div(rows.length, kLeastPerBlock)), most});
}

}  // namespace

void CudaBackend::choose(const Site& site, const ChoiceCall& call) {
  const Queue queue(site);
  const WeightsLayout layout{
      call.rows, call.source, queue.fault_channel(), ceil_div(call.rows.length, math::kWeightGroup), {}, {}, {},
      0,         nullptr};
  (layout.groups <= kernels::kMostWeightThreads ? draw_on_chip : draw_from_chunks)(queue, weight_kernels(call.dtype),
                                                                                   layout);
}

void CudaBackend::check_races(const Site& site, const RaceResults& races) {
  const Queue queue(site);
  queue.launch(
      finishers_kernel(races.dtype), {ceil_div(races.rows, kBlockThreads)},
      kernels::FinishersLayout{races.times, races.rows, races.length, races.order, races.count, queue.fault_channel()});
}

void CudaBackend::sample_tokens(const Site& site, const TokenCall& call) {
  constexpr int64_t kLogitsPerThread = 16;
  const Queue queue(site);
  const int64_t cluster = blocks_per_row(call.rows, queue.most_cluster_blocks());
  const int64_t threads = std::clamp<int64_t>(power_above(ceil_div(call.rows.length, kLogitsPerThread)), kWarpThreads,
                                              kernels::kMostTokenThreads);
  const int64_t most_rows = INT32_MAX / cluster;
  for (int64_t row = 0; row < call.rows.rows; row += most_rows) {
    queue.launch(token_kernel(call.dtype),
                 {std::min(most_rows, call.rows.rows - row) * cluster, 1, 0, threads, cluster},
                 kernels::TokensLayout{call.rows, queue.fault_channel(), row});
  }
}

}  // namespace tensor::cuda
