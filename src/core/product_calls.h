#pragma once

#include <utility>

#include "kernels/math/product.h"
#include "src/core/loop.h"

namespace tensor {

/// A batch of products of one dtype, with any strides. The addend may lie exactly on the result.
struct ProductCall : math::ProductShape {
  /// That of the factors.
  ScalarType dtype() const { return batch.dtypes[kLeft]; }
  /// Whether the result is float32 although the factors have 16 bits. Only BLAS does that.
  bool widens() const { return batch.dtypes[kResult] != dtype(); }
  int64_t element_bytes(int operand = kLeft) const { return static_cast<int64_t>(elementSize(batch.dtypes[operand])); }
  /// Its place in math::Pairings.
  int pairing() const { return distance ? 0 : static_cast<int>(dtype()); }
  /// The multiplications of one product.
  double work() const { return static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k); }

  /// Makes it the product of the transposes in the other order, which writes the same elements.
  void transpose() {
    std::swap(m, n);
    std::swap(steps[kLeft], steps[kRight]);
    for (Steps& step : steps) std::swap(step.row, step.column);
    std::swap(batch.data[kLeft], batch.data[kRight]);
    for (int dim = 0; dim < batch.rank; ++dim)
      std::swap(batch.dims[dim].strides[kLeft], batch.dims[dim].strides[kRight]);
  }

  Loop batch;
  /// Whether each element is instead the distance between its row and its column, of float32.
  bool distance = false;
};

/// Copies the elements on the diagonals `least` to `greatest`, and zeroes the others. The
/// loop's operands are the result, the input, and one that is never read, whose offset is the column less the row.
struct BandCall {
  Loop loop;
  int64_t least;
  int64_t greatest;

  int64_t diagonal_at(const char* address) const { return address - loop.data[2]; }
};

/// How a back end wants a product done.
struct ProductRoute {
  /// Its own kernels take the call as it is, and the rest does not apply.
  bool own_kernel;
  /// What its BLAS reads, and what it writes.
  ScalarType dtype = kFloat;
  ScalarType result_dtype = kFloat;
  /// A matrix whose lines do not start and end on multiples of this many bytes is worth copying.
  int64_t alignment = 1;
  /// Whether a batch that does not advance by one stride is worth copying.
  bool flattens_batch = false;
};

/// A matrix as BLAS reads it: column by column, or row by row if `transposed`. Its stride is in elements.
struct BlasMatrix {
  int64_t leading_stride;
  bool transposed;
};

/// A product whose result is not transposed. Without an addend, beta scales the result, which is not read if that is 0.
struct GemmCall {
  const ProductCall& product;
  BlasMatrix result;
  BlasMatrix left;
  BlasMatrix right;
  bool allows_tf32;
};

}  // namespace tensor
