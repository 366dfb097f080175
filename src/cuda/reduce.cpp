#include "src/cuda/reduce.h"

#include "kernels/math/reducers.h"
#include "src/cuda/backend.h"

namespace tensor::cuda {

static_assert(kernels::kMaxReduceDims == kMaxReduceRank);

ReduceKernels kernels_of_reducer(int reducer, ScalarType dtype) {
  ReduceKernels compiled{};
  math::with_type_at(math::Reducers(), reducer, [&]<class Reducer>() { compiled = reduce_kernels<Reducer>(dtype); });
  return compiled;
}

void CudaBackend::reduce(const Site& site, const ReduceCall& call) {
  const Queue queue(site);
  const ReduceKernels compiled = kernels_of_reducer(call.reducer, call.kept.dtypes[0]);
  run_reduction<1>(queue, call, compiled,
                   [&]<class Layout>(const Grid& grid, const Layout& layout, const auto& targets) {
                     queue.launch(std::is_same_v<Layout, kernels::RowLayout<1>> ? compiled.rows : compiled.columns,
                                  grid, layout, targets);
                   });
}

}  // namespace tensor::cuda
