#pragma once

// Plain matrices in extended precision, to judge factorisations by their residuals.

#include "tests/support/forms.h"

namespace tensor::test {

struct Dense {
  Dense(int64_t height, int64_t width) : rows(height), columns(width), values(height * width) {}
  Real& operator()(int64_t i, int64_t j) { return values[i * columns + j]; }
  Real operator()(int64_t i, int64_t j) const { return values[i * columns + j]; }

  Dense transposed() const;
  /// With zeros above the diagonal, and `diagonal` on it if that is given.
  Dense lower(std::optional<Real> diagonal = {}) const;
  Dense upper(std::optional<Real> diagonal = {}) const { return transposed().lower(diagonal).transposed(); }
  Dense corner(int64_t height, int64_t width) const;
  /// Frobenius's.
  Real norm() const;

  int64_t rows;
  int64_t columns;
  std::vector<Real> values;
};

Dense operator*(const Dense& a, const Dense& b);
Dense operator+(Dense a, const Dense& b);
Dense operator-(Dense a, const Dense& b);
Dense with_diagonal(const std::vector<Real>& values, int64_t rows, int64_t columns);
Dense identity(int64_t size);

using Batch = std::vector<Dense>;

/// The matrices in the last two dimensions.
Batch matrices_of(const Tensor& tensor);
/// The same, with the last dimension as a column.
inline Batch columns_of(const Tensor& tensor) { return matrices_of(tensor.unsqueeze(-1)); }

/// What makes a matrix hard. The first five are regular.
enum class Hardship : uint8_t {
  kNone,
  kIllConditioned,
  kRepeated,
  kHuge,
  kTiny,
  kGraded,
  kLowRank,
  kSparse,
  kZero,
  kConstant,
  kBlocks,
  kNearlyDiagonal
};
inline constexpr int kRegularHardships = 5;
inline constexpr int kHardships = 12;

enum class Symmetry : uint8_t { kNone, kSymmetric, kDefinite };

Dense random_matrix(ScalarType dtype, int64_t rows, int64_t columns, Hardship hardship, Symmetry symmetry,
                    Random& random);

/// A batch of one of these sizes, in one dtype. `hardships` is how many kinds take turns.
struct Problem {
  Tensor place(Trial& trial, const std::function<Dense()>& make) const;
  Tensor place(Trial& trial, int hardships, Symmetry symmetry = Symmetry::kNone) const;
  /// Checks that `error` is no more than rounding leaves in a matrix of this size and that norm.
  void check_negligible(const Dense& error, Real norm) const;
  void check_orthonormal(const Dense& vectors) const;

  ScalarType dtype;
  Sizes batch;
  int64_t rows;
  int64_t columns;
};

/// Calls `body` for both dtypes and sizes on each side of every change of algorithm.
void for_each_problem(Trial& trial, bool square, const std::function<void(const Problem&)>& body);

using Tensors = std::vector<Tensor>;

/// Checks that `out` gives the same results in tensors with holes and in empty ones, and that the inputs are unchanged.
void check_out_forms(Trial& trial, const Tensors& results, const std::function<void(Tensors&)>& out);

}  // namespace tensor::test
