#pragma once

#include "kernels/common/fault.h"
#include "kernels/common/indexer.h"
#include "kernels/math/linalg/method.h"

namespace tensor::kernels {

/// Small blocks pack a multiprocessor's shared memory well.
inline constexpr int kFactorThreads = 128;

/// The capacities of the kernels in which a thread owns a matrix. Rotations have only the first.
inline constexpr int kLesserCapacity = 4;
inline constexpr int kGreaterCapacity = 8;

/// A block of this many threads may be one team, unless the method iterates.
inline constexpr int kWideTeam = 64;

/// How a crew moves one operand's matrices to or from their workspaces. Lanes follow its faster dimension.
struct StagedMatrices {
  /// Calls `move(address, place)` for a lane's share of `count` matrices from number `first` on.
  template <class Move>
  TENSOR_INLINE void for_each_element(int lane, int crew, int64_t first, int count, int32_t stride,
                                      const Move& move) const {
    if (data == nullptr) return;
    // A lane keeps its position and steps through the matrices, so it divides once for all of them.
    const Divider::Result start = elements.divide(lane);
    if (start.quotient >= side_by_side) return;
    for (uint32_t position = start.remainder; position < elements.divisor(); position += crew) {
      const Divider::Result at = line.divide(position);
      char* address = data + (first + start.quotient) * matrix_step + at.quotient * steps[1] + at.remainder * steps[0];
      uint32_t place = offset + start.quotient * stride + at.quotient * local_steps[1] + at.remainder * local_steps[0];
      for (int matrix = static_cast<int>(start.quotient); matrix < count; matrix += side_by_side) {
        move(address, place);
        address += side_by_side * matrix_step;
        place += side_by_side * stride;
      }
    }
  }

  /// Null for an operand that is absent.
  char* data;
  /// In bytes, the faster first.
  int64_t steps[2];
  int64_t matrix_step;
  /// In elements of a workspace.
  uint32_t local_steps[2];
  uint32_t offset;
  Divider line;
  Divider elements;
  /// The matrices that a warp's lanes cover at once.
  uint32_t side_by_side;
};

struct FactorLayout {
  StagedMatrices inputs[math::kInputSlots];
  StagedMatrices results[math::kSlots];
  math::WorkspacePlan plan;
  math::MethodOptions options;
  int64_t count;
  /// From one team's workspace to the next's, in elements.
  int32_t stride;
  int32_t team_log2;
  FaultChannel faults;
};

/// The plan of a thread that has a matrix of up to `capacity` squared to itself, in which only the sizes vary.
constexpr math::WorkspacePlan plan_with_capacity(math::Method method, int capacity, const math::WorkspacePlan& sized) {
  math::WorkspacePlan plan = math::plan_workspace({method, capacity, capacity, capacity, {}}, /*odd_pitch=*/false);
  TENSOR_UNROLL
  for (int slot = 0; slot < math::kSlots; ++slot) {
    plan.slots[slot].rows = min(sized.slots[slot].rows, capacity);
    plan.slots[slot].columns = min(sized.slots[slot].columns, capacity);
  }
  return plan;
}

}  // namespace tensor::kernels
