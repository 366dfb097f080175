#pragma once

#include "tensor/array_ref.h"
#include "tensor/dtype.h"

namespace tensor {

/// A tensor as planners and back ends see it: it owns nothing, and its strides, in elements, may be negative.
struct View {
  char* data = nullptr;
  ScalarType dtype = kBool;
  IntArrayRef sizes;
  IntArrayRef strides;

  int64_t element_bytes() const { return static_cast<int64_t>(elementSize(dtype)); }
};

}  // namespace tensor
