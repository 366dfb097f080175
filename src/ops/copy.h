#pragma once

#include "src/core/backend.h"
#include "src/core/tensor_impl.h"

namespace tensor {

/// Copies on one device, broadcasting and converting `source`. The views do not overlap, and may be empty.
void copy_elements(const Site& site, const View& destination, const View& source);

/// Sets every element to `value`, which fits the dtype. The view may overlap itself, or be empty.
void fill_elements(const Site& site, const View& destination, const Scalar& value);

/// The sizes of a view without its repeats along dimensions of stride 0.
Dims distinct_sizes(const View& view);

/// `copy_`, with errors that name `op`.
void copy_tensor(const char* op, const Tensor& destination, const Tensor& source, bool non_blocking = false);

}  // namespace tensor
