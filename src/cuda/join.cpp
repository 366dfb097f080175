#include <vector>

#include "src/core/elements.h"
#include "src/cuda/backend.h"
#include "src/cuda/join_plan.h"
#include "src/cuda/kernels.h"
#include "src/cuda/queue.h"

namespace tensor::cuda {
namespace {

void launch_mixed(const Queue& queue, const JoinPlanner& planner, const JoinBatch& batch) {
  JoinPlanner::Mixed plan;
  // A kernel for a smaller table takes the start of this one.
  LargestPartTable table;
  planner.plan_mixed(batch, plan, table);
  const void* kernel = join_kernel(plan.word_bytes, plan.table_words);
  for_each_32_bit_piece(plan.loop, 0,
                        [&](const Loop& piece) { queue.launch(kernel, plan.aim(piece), plan.layout, table); });
}

bool launch_tiled(const Queue& queue, const JoinPlanner& planner, const JoinBatch& batch, int64_t element_bytes) {
  kernels::PartShifts shifts;
  const auto plan = planner.plan_tiled(batch, shifts);
  if (plan) queue.launch(tiled_join_kernel(element_bytes), plan->grid, plan->layout, kernels::MapArguments{}, shifts);
  return plan.has_value();
}

void copy_each(const Site& site, const JoinCall& call, const JoinBatch& batch) {
  int64_t first = batch.first;
  for (const JoinPart& part : batch.parts) {
    const PartCopy copy(call, part, std::exchange(first, first + part.length));
    copy_elements(site, copy.target(), copy.source());
  }
}

void join_in_halves(const Site& site, const JoinCall& call, int64_t dim) {
  Dims sizes = call.output.sizes;
  std::vector<JoinPart> parts(call.parts.begin(), call.parts.end());
  JoinCall half{{call.output.data, call.output.dtype, sizes, call.output.strides}, call.dim, parts, call.stacked};
  sizes[dim] = round_up(sizes[dim] / 2, sizes[dim] > 1024 ? 256 : 1);
  cuda_backend().join(site, half);
  half.output.data += sizes[dim] * call.output.strides[dim] * call.output.element_bytes();
  for (JoinPart& part : parts)
    part.data += sizes[dim] * call.stride(part, dim) * static_cast<int64_t>(elementSize(part.dtype));
  sizes[dim] = call.output.sizes[dim] - sizes[dim];
  cuda_backend().join(site, half);
}

}  // namespace

void CudaBackend::join(const Site& site, const JoinCall& call) {
  if (const int64_t dim = dim_to_halve(call); dim >= 0) return join_in_halves(site, call, dim);
  const Queue queue(site);
  JoinPlanner planner(call, most_part_table_words());
  while (const std::optional<JoinBatch> batch = planner.next()) {
    if (batch->kind == JoinBatch::Kind::kTiled && launch_tiled(queue, planner, *batch, call.output.element_bytes()))
      continue;
    if (planner.fits_table(*batch)) {
      launch_mixed(queue, planner, *batch);
    } else {
      copy_each(site, call, *batch);
    }
  }
}

}  // namespace tensor::cuda
