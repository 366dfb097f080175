#pragma once

// The core of every matrix product, and the one place that turns views into operands of a BLAS.

#include "src/ops/output.h"

namespace tensor {

/// A view of matrices in its last two dimensions. It owns its memory if it is a copy.
struct Matrices {
  Matrices() = default;
  explicit Matrices(const View& view) : data(view.data), dtype(view.dtype), sizes(view.sizes), strides(view.strides) {}

  View view() const { return {data, dtype, sizes, strides}; }
  int64_t rows() const { return sizes[sizes.size() - 2]; }
  int64_t columns() const { return sizes[sizes.size() - 1]; }

  /// Adds a dimension of size 1 with `after` dimensions behind it.
  void unsqueeze(size_t after) {
    strides.insert(sizes.size() - after, 0);
    sizes.insert(sizes.size() - after, 1);
  }

  char* data = nullptr;
  ScalarType dtype = kBool;
  Dims sizes;
  Dims strides;
  Tensor owner;
};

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
