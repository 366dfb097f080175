#pragma once

#include "kernels/index/layout.h"
#include "src/cuda/queue.h"

namespace tensor::cuda {

/// Those of a scatter, or of a gather if `numbers` is left out, with the addresses of `loop`.
kernels::IndexOperands operands_of(const Queue& queue, const Loop& loop, const math::Axis& axis,
                                   const ScatterCall* numbers = nullptr);

/// A scatter that sorts its picks by slot. It takes any call, and its results repeat bit for bit.
void scatter_by_sorting(const Queue& queue, const ScatterCall& call);

}  // namespace tensor::cuda
