#pragma once

// Batches of small factorisations. A warp copies its matrices to shared memory, each of its teams factorises one there,
// and the warp writes the results. So global memory is read and written in whole lines, whatever the algorithm does.

#include "kernels/common/async_copy.cuh"
#include "kernels/common/launch.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/linalg/layout.h"
#include "kernels/math/linalg/factorise.h"

namespace tensor::kernels {

/// A team of consecutive lanes. See kernels/math/linalg/team.h.
struct LaneTeam : math::Solo<> {
  template <class Body>
  TENSOR_INLINE void share(int first, int last, const Body& body) const {
    __syncwarp();
#pragma unroll 1
    for (int i = first + member; i < last; i += size) body(i);
    __syncwarp();
  }

  template <class Body>
  TENSOR_INLINE void share_rolled(int first, int last, const Body& body) const {
    share(first, last, body);
  }

  TENSOR_INLINE static bool any(bool flag) { return __any_sync(kAllLanes, flag); }

  int member;
  int size;
};

/// With a capacity each thread owns a matrix, and its loops are unrolled. With 0, the layout gives the teams' size.
template <class T, math::Method Which, int Capacity>
__global__ void __launch_bounds__(kFactorThreads) factorise_on_chip(const __grid_constant__ FactorLayout layout) {
  extern __shared__ uint4 dynamic_shared[];
  const int team_log2 = Capacity > 0 ? 0 : layout.team_log2;
  const int teams = kWarpThreads >> team_log2;
  const int team = lane_number() >> team_log2;
  const int member = lane_number() - (team << team_log2);
  const int64_t first = (int64_t{blockIdx.x} * (blockDim.x / kWarpThreads) + warp_number()) * teams;
  const int count = static_cast<int>(min<int64_t>(layout.count - first, teams));
  T* const workspaces = reinterpret_cast<T*>(dynamic_shared) + warp_number() * teams * layout.stride;
  T* const own = workspaces + team * layout.stride;

  wait_for_earlier_kernels();
  if (count <= 0) return;
#pragma unroll
  for (const StagedMatrices& input : layout.inputs) {
    input.for_each_element(lane_number(), first, count, layout.stride, [&](const char* address, uint32_t place) {
      start_copy<sizeof(T)>(reinterpret_cast<char*>(workspaces + place), address);
    });
  }
  // A team with no matrix has to keep step, and does so on zeros.
  if (Capacity == 0 && team >= count) {
    for (int i = member; i < layout.stride; i += 1 << team_log2) own[i] = 0;
  }
  finish_copies();
  __syncwarp();

  FaultKind fault = FaultKind::kNone;
  if constexpr (Capacity == 0) {
    fault = math::factorise<Which>(LaneTeam{{}, member, 1 << team_log2}, own, layout.plan, layout.options);
  } else if (team < count) {
    fault = math::factorise<Which>(math::Solo<Capacity>(), own, plan_with_capacity(Which, Capacity, layout.plan),
                                   layout.options);
  }
  if (fault != FaultKind::kNone && team < count) layout.faults.report({fault, first + team, layout.count});
  __syncwarp();

#pragma unroll
  for (int slot = 0; slot < math::kSlots; ++slot) {
    layout.results[slot].for_each_element(
        lane_number(), first, count, layout.stride,
        [&](char* address, uint32_t place) { math::store_result(Which, slot, address, workspaces[place]); });
  }
}

/// A thread reads one status, as LAPACK defines them.
static __global__ void report_statuses(const int32_t* statuses, int64_t count, FaultKind kind, FaultChannel faults) {
  const int64_t place = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  wait_for_earlier_kernels();
  if (place >= count) return;
  const math::Fault fault = math::Fault::of_status(kind, statuses[place], place, count);
  if (fault.kind != FaultKind::kNone) faults.report(fault);
}

}  // namespace tensor::kernels
