#pragma once

#include "src/core/elements.h"
#include "src/core/tensor_impl.h"

namespace tensor {

/// `copy_`, with errors that name `op`.
void copy_tensor(const char* op, const Tensor& destination, const Tensor& source, bool non_blocking = false);

}  // namespace tensor
