#pragma once

#include "kernels/common/fault.h"
#include "kernels/math/element.h"

namespace tensor::kernels {

/// What a fused kernel needs besides its layout. The host fills in as many numbers as the kernel declares.
template <int Count>
struct FusedArguments {
  FaultChannel fault;
  math::Number numbers[Count > 0 ? Count : 1];
};

}  // namespace tensor::kernels
