#pragma once

// Copies and fills of unchecked views on one device, which operations and back ends both build on.

#include "src/core/backend.h"
#include "tensor/scalar.h"

namespace tensor {

/// Moving bits needs no more of a dtype than its size, and as integers NaNs keep their payloads.
constexpr ScalarType integer_of_size(int64_t bytes) {
  return bytes == 1 ? kByte : bytes == 2 ? kShort : bytes == 4 ? kInt : kLong;
}

/// The call that `copy_elements` makes for views that are not empty.
MapCall plan_copy(const View& destination, const View& source);

/// Copies, broadcasting and converting `source`. The views do not overlap, and may be empty.
void copy_elements(const Site& site, const View& destination, const View& source);

/// Sets every element to `value`, which fits the dtype. The view may overlap itself, or be empty.
void fill_elements(const Site& site, const View& destination, const Scalar& value);

/// The sizes of a view without its repeats along dimensions of stride 0.
Dims distinct_sizes(const View& view);

}  // namespace tensor
