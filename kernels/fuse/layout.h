#pragma once

#include "kernels/common/fault.h"
#include "kernels/math/element.h"

namespace tensor::kernels {

/// The size of element that a fused map is planned for. `sizes` are those of all its operands, or-ed. Narrow ones need
/// the longer packets to keep enough bytes in flight, unless those of all the inputs would then crowd the registers.
constexpr size_t planned_element_bytes(uint32_t sizes, size_t all_input_bytes) {
  constexpr size_t kMostInputBytes = 12;
  if (sizes >= 8) return 8;
  return sizes == 4 || (sizes > 4 && all_input_bytes > kMostInputBytes) ? 4 : 2;
}

/// What a fused kernel needs besides its layout. The host fills in as many numbers as the kernel declares.
template <int Count>
struct FusedArguments {
  FaultChannel fault;
  math::Number numbers[Count > 0 ? Count : 1];
};

}  // namespace tensor::kernels
