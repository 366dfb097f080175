#pragma once

// A program's one output as the terms of the reduction loops.

#include "kernels/fuse/step.cuh"
#include "kernels/math/reducers.h"
#include "kernels/reduce/columns.cuh"
#include "kernels/reduce/rows.cuh"

namespace tensor::kernels {

/// `Results` are the stored types of the reducer's results, with void for one that is not wanted.
template <class Program, int ReducerIndex, class... Results>
struct FusedTerms {
  using Reducer = math::TypeAt<math::Reducers, ReducerIndex>;
  using Inputs = typename Program::Inputs;
  using Term = math::TypeAt<typename Program::Outputs::List, 0>;
  static constexpr bool kCostly = Program::kCostly;

  /// What the planner counts on, unless the packs of many inputs need more registers than that leaves.
  template <class Layout>
  static constexpr int kResidentBlocks =
      resident_blocks(Inputs::kCount > 4 ? 2
                      : requires(Layout layout) { layout.team_log2; }
                          ? kResidentRowBlocks
                          : resident_column_blocks(sizeof(typename Reducer::template State<math::Compute<Term>>)));

  const FusedArguments<Program::kNumbers>& arguments;

  /// These loops fill up a pack with elements that are real too.
  template <class Packs>
  TENSOR_INLINE Term at(const Packs& packs, int lane) const {
    return get<0>(Program::run(Steps<Program::kNumbers>{arguments, /*real=*/true}, packs, lane));
  }

  /// With the dtypes known, nine of the ten ways to store a result are not compiled.
  TENSOR_INLINE static math::Results typed(const math::Results& results) {
    constexpr bool kWanted[] = {!std::is_same_v<Results, void>...};
    return {{kWanted[0] ? results.address[0] : nullptr, kWanted[1] ? results.address[1] : nullptr},
            {math::kDtypeOf<Results>...}};
  }
};

}  // namespace tensor::kernels
