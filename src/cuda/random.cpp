#include "src/cuda/backend.h"
#include "src/cuda/queue.h"
#include "src/cuda/random_kernels.h"
#include "src/cuda/random_plan.h"

namespace tensor::cuda {

void CudaBackend::draw(const Site& site, const DrawCall& call) {
  const Queue queue(site);
  const DrawKernel kernel = draw_kernel(call.distribution);
  kernels::DrawLayout layout;
  const Grid grid = plan_draw(call, kernel.operand_dtype, layout);
  layout.faults = queue.fault_channel();
  queue.launch(kernel.address, grid, layout);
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
