#include "src/core/elements.h"
#include "src/cuda/backend.h"
#include "src/cuda/queue.h"
#include "src/cuda/random_kernels.h"
#include "src/cuda/random_plan.h"

namespace tensor::cuda {

namespace {

bool repays_copy(const Loop& loop) {
  constexpr int64_t kElementsWorthLaunch = 1 << 19;
  return loop.dims[0].size < kLongDrawnRow && loop.numel() >= kElementsWorthLaunch;
}

void draw_and_copy(const Queue& queue, const DrawCall& call) {
  const Loop& loop = call.loop;
  const ScalarType dtype = loop.dtypes[DrawCall::kOutput];
  const auto bytes = static_cast<int64_t>(elementSize(dtype));
  const Memory values = queue.allocate(loop.numel() * bytes);
  DrawCall dense = call;
  dense.loop.rank = 1;
  dense.loop.dims[0] = {loop.numel(), {1, bytes}};
  dense.loop.data[DrawCall::kOutput] = values.data();
  cuda_backend().draw(queue.site(), dense);

  Dims sizes;
  Dims positions;
  Dims strides;
  for (int dim = 0; dim < loop.rank; ++dim) {
    sizes.push_back(loop.dims[dim].size);
    positions.push_back(loop.dims[dim].strides[DrawCall::kPosition]);
    strides.push_back(loop.dims[dim].strides[DrawCall::kOutput] / bytes);
  }
  copy_elements(queue.site(), {loop.data[DrawCall::kOutput], dtype, sizes, strides},
                {values.data(), dtype, sizes, positions});
}

}  // namespace

void CudaBackend::draw(const Site& site, const DrawCall& call) {
  const Queue queue(site);
  const DrawKernels compiled = draw_kernels(call.distribution);
  if (compiled.spread != nullptr) {
    if (auto plan = plan_spread(call)) {
      plan->layout.faults = queue.fault_channel();
      return queue.launch(compiled.spread, plan->grid, plan->layout);
    }
    if (repays_copy(call.loop)) return draw_and_copy(queue, call);
  }
  kernels::DrawLayout layout;
  const Grid grid = plan_draw(call, compiled.operand_dtype, layout);
  layout.faults = queue.fault_channel();
  queue.launch(compiled.packets, grid, layout);
}

void CudaBackend::shuffle(const Site& site, const ShuffleCall& call) {
  const Queue queue(site);
  const auto table_bytes = static_cast<int64_t>(call.shuffle.table_size() * sizeof(uint16_t));
  const bool has_tables = table_bytes <= queue.most_shared_bytes();
  const int64_t threads = has_tables ? kernels::kMostBlockThreads : kernels::kBlockThreads;
  // Each block pays for its tables once, so there are no more of them than run together.
  const int64_t blocks =
      std::min(ceil_div(call.shuffle.size, threads), kBlocksToFillGpu * kernels::kBlockThreads / threads);
  queue.launch(shuffle_kernel(has_tables), {blocks, 1, has_tables ? table_bytes : 0, threads},
               kernels::ShuffleLayout{call.shuffle, call.source, kernels::WideDivider(call.shuffle.side), call.output,
                                      call.dtype});
}

}  // namespace tensor::cuda
