#pragma once

// The core of every matrix product, and the one place that turns views into operands of a BLAS.

#include "src/ops/matrices.h"
#include "src/ops/output.h"

namespace tensor {

/// result = alpha left right + beta addend. The others broadcast to the result's batch, and the addend to its matrices.
/// Only the addend may overlap the result, by lying exactly on it.
struct Product {
  Matrices result;
  Matrices left;
  Matrices right;
  /// It has no address if it is not to be read.
  Matrices addend = {};
  Scalar alpha = 1;
  Scalar beta = 0;
  bool distance = false;
};

/// None of the matrices is empty.
void compute(const Site& site, Product& product);

}  // namespace tensor
