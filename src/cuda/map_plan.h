#pragma once

// Chooses an elementwise kernel for a loop and works out its layout. No CUDA call is made here.

#include <optional>

#include "kernels/elementwise/layout.h"
#include "src/core/loop.h"

namespace tensor::cuda {

template <class Layout>
struct MapPlan {
  Layout layout;
  int64_t blocks;
  int64_t shared_bytes;
};

// Each takes a loop that fits 32 bits, and the dtype that its function computes in.

/// Nothing unless the operands are dense, aligned, and of the dtypes that the function takes and gives.
std::optional<MapPlan<kernels::FlatLayout>> plan_flat(const Loop& loop, ScalarType dtype, ScalarType result_dtype);

/// Nothing unless an input is transposed, over a plane large enough to repay staging it.
std::optional<MapPlan<kernels::TiledLayout>> plan_tiled(const Loop& loop, ScalarType dtype);

MapPlan<kernels::StridedLayout> plan_strided(const Loop& loop, ScalarType dtype);

}  // namespace tensor::cuda
