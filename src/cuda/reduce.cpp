#include "kernels/math/reducers.h"
#include "src/cuda/backend.h"
#include "src/cuda/kernels.h"
#include "src/cuda/queue.h"
#include "src/cuda/reduce_plan.h"

namespace tensor::cuda {

static_assert(kernels::kMaxReduceDims == kMaxReduceRank);

void CudaBackend::reduce(const Site& site, const ReduceCall& call) {
  const Queue queue(site);
  ReduceKernels compiled{};
  math::with_type_at(math::Reducers(), call.reducer,
                     [&]<class Reducer>() { compiled = reduce_kernels<Reducer>(call.kept.dtypes[0]); });

  // Offsets are 64 bits wide in these kernels, so only the numbers of positions have to be cut down.
  for_each_32_bit_piece(call.kept, kMaxOperands, [&](const Loop& kept) {
    const auto for_each_plan = [&](const auto& body) {
      for_each_32_bit_piece(call.reduced, kMaxOperands, [&](const Loop& reduced) {
        body(plan_reduce(kept, reduced, kept.data[0] + (reduced.data[0] - call.reduced.data[0]), compiled.state_bytes));
      });
    };
    int64_t splits = 0;
    for_each_plan([&](const ReducePlan& plan) { splits += plan.splits; });
    const int64_t split_bytes = kept.numel() * compiled.state_bytes;
    const Memory partials = splits > 1 ? allocate(site, splits * split_bytes) : Memory();

    kernels::ReduceTargets targets = plan_targets(kept, call.parameters);
    char* next_partials = partials.data();
    for_each_plan([&](const ReducePlan& plan) {
      targets.partials = next_partials;
      const void* kernel = std::holds_alternative<kernels::RowLayout>(plan.layout) ? compiled.rows : compiled.columns;
      std::visit([&](const auto& layout) { queue.launch(kernel, {plan.blocks, plan.splits}, layout, targets); },
                 plan.layout);
      if (splits > 1) next_partials += plan.splits * split_bytes;
    });
    if (splits == 1) return;
    targets.partials = partials.data();
    const MergePlan merge = plan_merge(kept.numel(), splits);
    queue.launch(compiled.merge, {merge.blocks}, merge.layout, targets);
  });
}

}  // namespace tensor::cuda
