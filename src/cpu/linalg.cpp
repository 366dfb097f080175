// The factorisations that are the library's own kernels.

#include "src/cpu/backend.h"
#include "src/cpu/kernels.h"
#include "src/cpu/parallel.h"

namespace tensor::cpu {

Solvers& CpuBackend::solvers() {
  static CpuSolvers solvers;
  return solvers;
}

bool CpuSolvers::has_kernel(const FactorCall& call) const {
  // LAPACK always exchanges rows.
  if (!call.options.pivots) return true;
  // About where LAPACK's vectors make up for its overheads.
  const int64_t most_order = math::rotates(call.method) ? 8 : 16;
  return call.order() <= most_order && std::max(call.rows, call.columns) <= 8 * most_order &&
         call.other_columns <= most_order;
}

void CpuSolvers::factorise(const Site& site, const FactorCall& call) {
  if (call.rows * call.columns > INT32_MAX / 4)
    fail(site.op, "a matrix of ", call.rows, " by ", call.columns, " is too large to factorise without pivoting");
  const math::WorkspacePlan plan = math::plan_workspace(call, /*odd_pitch=*/true);
  const FactorKernel kernel = kernels().factorise(call.method, call.dtype);
  // An operation here costs about as much as this many elements of a plain loop.
  constexpr int64_t kWeight = 8;
  parallel_for(call.count, call.count * plan.elements * call.columns * kWeight, [&](int64_t first, int64_t last) {
    const Memory room = cpu_backend().allocate(site, plan.elements * static_cast<int64_t>(elementSize(call.dtype)));
    throw_if_fault(site.op, kernel(call, plan, first, last, room.data()));
  });
}

void CpuSolvers::check(const Site& site, const int32_t* statuses, int64_t count, math::FaultKind kind) {
  for (int64_t place = 0; place < count; ++place)
    throw_if_fault(site.op, math::Fault::of_status(kind, statuses[place], place, count));
}

}  // namespace tensor::cpu
