#include "src/cuda/index.h"

#include "src/core/elements.h"
#include "src/cuda/backend.h"
#include "src/cuda/index_plan.h"
#include "src/cuda/kernels.h"
#include "src/cuda/walk_plan.h"

namespace tensor::cuda {
namespace {

using kernels::kIndex;
using kernels::kTable;
using kernels::kValues;

/// Calls `body` with calls that each have fewer than 2^30 of the lines.
template <class Call, class Body>
void for_each_piece(const Call& call, const Body& body) {
  if (dim_to_halve(call.lines, kMaxOperands) < 0) return body(call);
  Call piece = call;
  for_each_32_bit_piece(call.lines, kMaxOperands, [&](const Loop& lines) {
    piece.lines = lines;
    body(piece);
  });
}

/// Gathers, or with `scatter` does that.
void move_directly(const Queue& queue, const IndexCall& call, const ScatterCall* scatter) {
  Loop loop = call.all_picks();
  const int64_t bytes = widen_elements(loop, kIndex, call.element_bytes(), kernels::kVectorBytes, call.axis.stride);
  const void* kernel = direct_kernel(bytes, scatter == nullptr);
  for_each_32_bit_piece(loop, 0, [&](const Loop& piece) {
    kernels::DirectLayout layout;
    layout.operands = operands_of(queue, piece, call.axis, scatter);
    plan_walk(piece, {kernels::picks_per_batch(bytes)}, layout.walk);
    queue.launch(kernel, {blocks_of(layout.walk)}, layout);
  });
}

void finish_scratch(const Queue& queue, const void* kernel, const CombinePlan& plan) {
  Loop slots = plan.slots;
  slots.data[kIndex] = plan.layout.cells;
  for_each_32_bit_piece(slots, 0, [&](const Loop& piece) {
    kernels::FinishLayout layout{{piece.data[kValues], piece.data[kTable], piece.data[kIndex]}, plan.layout.rules, {}};
    plan_walk(piece, {kernels::FinishLayout::kSteps}, layout.walk);
    queue.launch(kernel, {blocks_of(layout.walk)}, layout);
  });
}

Memory pack_exponents(const Queue& queue, const CombinePlan& plan, int64_t cell_bytes) {
  constexpr int64_t kBytes = sizeof(uint16_t);
  Memory packed = queue.allocate(plan.scratch_cells * kBytes);
  copy_elements(queue.site(), {packed.data(), kShort, plan.scratch_cells, {1}},
                {plan.layout.cells, kShort, plan.scratch_cells, {cell_bytes / kBytes}});
  return packed;
}

void scatter_lines(const Queue& queue, const ScatterCall& call);

/// Returns false if cells are not the way.
bool scatter_through_cells(const Queue& queue, const ScatterCall& call) {
  // Partial products leave the range of a cell too easily.
  if (call.combine == math::Combine::kProduct) return false;
  const CellKernels compiled = cell_kernels(call.combine, call.lines.dtypes[kTable], call.deterministic);
  std::optional<CombinePlan> plan = plan_combine(call, compiled.cell_bytes, queue.most_shared_bytes());
  if (!plan) return false;
  if (const int dim = lines_to_halve(call, *plan, compiled.cell_bytes); dim >= 0) {
    const int64_t size = call.lines.dims[dim].size;
    ScatterCall half = call;
    for (const auto& [first, count] : {std::pair<int64_t, int64_t>{0, size / 2}, {size / 2, size - size / 2}}) {
      half.lines = narrow_loop(call.lines, dim, first, count);
      scatter_lines(queue, half);
    }
    return true;
  }
  kernels::CombineLayout& layout = plan->layout;
  layout.operands = operands_of(queue, call.lines, call.axis, &call);
  const Memory scratch = plan->scratch_cells == 0
                             ? Memory()
                             : queue.allocate_filled(plan->scratch_cells * compiled.cell_bytes, compiled.empty_word);
  layout.cells = scratch.data();
  Memory exponents;
  for (layout.first_pass = 0; layout.first_pass < compiled.passes; layout.first_pass = layout.last_pass + 1) {
    layout.last_pass = layout.cells == nullptr ? compiled.passes - 1 : layout.first_pass;
    if (layout.first_pass > 0) exponents = pack_exponents(queue, *plan, compiled.cell_bytes);
    layout.exponents = reinterpret_cast<const uint16_t*>(exponents.data());
    queue.launch(compiled.tiles, plan->grid, layout);
  }
  if (layout.cells != nullptr) finish_scratch(queue, compiled.finish, *plan);
  return true;
}

void scatter_lines(const Queue& queue, const ScatterCall& call) {
  if (scatter_through_cells(queue, call)) return;
  any_value_may_win(call) ? move_directly(queue, call, &call) : scatter_by_sorting(queue, call);
}

}  // namespace

kernels::IndexOperands operands_of(const Queue& queue, const Loop& loop, const math::Axis& axis,
                                   const ScatterCall* numbers) {
  return {{loop.data[kValues], loop.data[kTable], loop.data[kIndex]},
          axis,
          numbers != nullptr ? numbers->number : math::Number(),
          numbers != nullptr ? numbers->factor : math::Number(),
          queue.fault_channel(),
          loop.dtypes[kIndex] == kLong};
}

void CudaBackend::gather(const Site& site, const IndexCall& call) {
  const Queue queue(site);
  for_each_piece(call, [&](const IndexCall& piece) {
    auto plan = plan_staged(piece, queue.most_shared_bytes());
    if (!plan) return move_directly(queue, piece, nullptr);
    plan->layout.operands = operands_of(queue, piece.lines, piece.axis);
    queue.launch(staged_gather_kernel(piece.element_bytes()), plan->grid, plan->layout);
  });
}

void CudaBackend::scatter(const Site& site, const ScatterCall& call) {
  const Queue queue(site);
  for_each_piece(call, [&](const ScatterCall& piece) { scatter_lines(queue, piece); });
}

void CudaBackend::locate(const Site& site, const LocateCall& call) {
  const Queue queue(site);
  for_each_32_bit_piece(call.loop, 0, [&](const Loop& piece) {
    kernels::LocateLayout layout{
        {}, {}, piece.operands, {call.axes[0], call.axes[1], call.axes[2]}, queue.fault_channel(), {}};
    for (int operand = 0; operand < piece.operands; ++operand) {
      layout.data[operand] = piece.data[operand];
      layout.wide[operand] = piece.dtypes[operand] == kLong;
    }
    plan_walk(piece, {kernels::LocateLayout::kSteps}, layout.walk);
    queue.launch(locate_kernel(), {blocks_of(layout.walk)}, layout);
  });
}

void CudaBackend::number_runs(const Site& site, const RunsCall& call) {
  const Queue queue(site);
  const int64_t blocks =
      ceil_div(std::max(call.total, call.runs), kernels::RunsLayout::kPerThread * kernels::kBlockThreads);
  queue.launch(runs_kernel(), {blocks},
               kernels::RunsLayout{reinterpret_cast<const int64_t*>(call.ends), call.runs, call.output, call.total,
                                   queue.fault_channel(), call.dtype == kLong});
}

}  // namespace tensor::cuda
