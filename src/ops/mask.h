#pragma once

#include "src/ops/output.h"

namespace tensor {

/// Throws unless `mask` is bool.
void check_mask(const char* op, const Tensor& mask);

/// `masked_select` and `nonzero`, with errors that name `op`.
Tensor select_masked(const char* op, Destination destination, const Tensor& self, const Tensor& mask);
Tensor list_nonzero(const char* op, Destination destination, const Tensor& self);

}  // namespace tensor
