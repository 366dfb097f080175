#pragma once

#include <functional>

#include "tests/support/devices.h"
#include "tests/support/layouts.h"

namespace tensor::test {

using Tensors = std::vector<Tensor>;

/// Checks that `work` gives the same tensors fused as unfused, whose operations have tests of their own. Floats may
/// differ by `ulps` of the largest in their tensor.
void check_fused(const std::function<Tensors()>& work, Real ulps = 0);

}  // namespace tensor::test
