#pragma once

// Chooses a reduction kernel and works out its layout. No CUDA call is made here, and nothing depends on the GPU
// model, so every GPU merges in the same order and gives the same bits.

#include <variant>

#include "kernels/reduce/layout.h"
#include "src/core/loop.h"

namespace tensor::cuda {

struct ReducePlan {
  std::variant<kernels::RowLayout, kernels::ColumnLayout> layout;
  int64_t blocks;
  int64_t splits;
};

struct MergePlan {
  kernels::MergeLayout layout;
  int64_t blocks;
};

// The loops are those of a ReduceCall, and their positions fit 32 bits.

kernels::ReduceTargets plan_targets(const Loop& kept, const math::ReduceParameters& parameters);

/// `input` is the first element of the first result.
ReducePlan plan_reduce(const Loop& kept, const Loop& reduced, const char* input, int64_t state_bytes);

MergePlan plan_merge(int64_t results, int64_t splits);

}  // namespace tensor::cuda
