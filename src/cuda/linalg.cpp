// The factorisations that are the library's own kernels.

#include "src/cuda/backend.h"
#include "src/cuda/linalg_plan.h"
#include "src/cuda/matrix_kernels.h"
#include "src/cuda/queue.h"

namespace tensor::cuda {

Solvers& CudaBackend::solvers() {
  static CudaSolvers solvers;
  return solvers;
}

bool CudaSolvers::has_kernel(const FactorCall& call) const { return fits_on_chip(call); }

void CudaSolvers::factorise(const Site& site, const FactorCall& call) {
  const Queue queue(site);
  FactorPlan plan = plan_factorisation(call);
  plan.layout.faults = queue.fault_channel();
  queue.launch(factor_kernel(call.method, call.dtype, plan.capacity, plan.crew), plan.grid, plan.layout);
}

void CudaSolvers::check(const Site& site, const int32_t* statuses, int64_t count, math::FaultKind kind) {
  const Queue queue(site);
  queue.launch(status_kernel(), {ceil_div(count, kernels::kBlockThreads)}, statuses, count, kind,
               queue.fault_channel());
}

}  // namespace tensor::cuda
