#pragma once

// The core of every factorisation: it checks the operands, opens the results, and has the back end's own kernel or its
// LAPACK fill them.

#include <array>

#include "src/ops/matrices.h"
#include "src/ops/output.h"

namespace tensor {

/// A tensor for each slot.
using Factors = std::array<Tensor, math::kSlots>;

/// Throws unless `a` holds float32 or float64 matrices.
void check_matrices(const char* op, const Tensor& a);
void check_square(const char* op, const Tensor& a);
/// Throws unless `b` holds matrices that a's can be solved for, from the left or the right.
void check_sides(const char* op, const Tensor& a, const Tensor& b, bool left = true);
/// Whether `b` stands for a vector to each matrix.
bool holds_vectors(const char* op, const Tensor& a, const Tensor& b);

inline double epsilon_of(ScalarType dtype) { return dtype == kFloat ? 0x1p-23 : 0x1p-52; }
inline IntArrayRef batch_of(const Tensor& matrices) { return matrices.sizes().slice(0, matrices.dim() - 2); }

/// Hands over results that were computed in tensors of their own, after checking every destination.
void deliver_all(const char* op, ArrayRef<const Tensor*> outs, ArrayRef<Tensor> results);

class Factorisation {
 public:
  /// How a result relates to the corner of its slot.
  enum class Form : uint8_t { kMatrix, kTransposed, kVector, kNumber };

  /// The operands are checked. `b` is defined for a method that reads right-hand sides.
  Factorisation(const char* op, math::Method method, const Tensor& a, const math::MethodOptions& options = {},
                const Tensor& b = {});

  /// The columns of Q or U.
  void set_other_columns(int64_t columns) { call_.other_columns = columns; }
  void want(math::Slot slot, Destination destination, int64_t rows, int64_t columns, Form form = Form::kMatrix);
  /// Has a result stored row by row, if it is fresh.
  void by_rows(math::Slot slot) { results_[slot].by_rows = true; }

  /// Returns the fresh results.
  Factors run();

 private:
  struct Result {
    Form form = Form::kMatrix;
    bool by_rows = false;
    Dims sizes;
    std::optional<Output> output;
  };

  /// What a kernel writes, turned as its slot is.
  Matrices open(Result& result) const;
  std::optional<int64_t> step_through_batch(const View& batch) const;
  MatrixBatch flattened(const Matrices& matrices) const;
  void run_kernel();
  void run_library();
  void fill_trivially();

  Site site_;
  Tensor inputs_[math::kInputSlots];
  Dims batch_;
  FactorCall call_;
  Result results_[math::kSlots];
};

/// What the method leaves in each slot, or more and wider, by LAPACK or cuSOLVER. Nothing is empty.
Factors factorise_by_library(const Site& site, const math::MethodShape& shape, IntArrayRef batch, const Tensor& a,
                             const Tensor& b);

/// Operations that others are composed of, with errors that name `op`. Each returns its fresh results.
Tensor solve_triangular_to(const char* op, Destination out, const Tensor& a, const Tensor& b, bool upper,
                           bool left = true, bool unit = false);
/// `vectors` is absent if they are not wanted.
Factors eigh_to(const char* op, Destination values, std::optional<Destination> vectors, const Tensor& a,
                std::string_view triangle);
/// The mode "r" leaves `q` alone.
std::tuple<Tensor, Tensor> qr_to(const char* op, Destination q, Destination r, const Tensor& a, std::string_view mode);
std::tuple<Tensor, Tensor, Tensor> svd_to(const char* op, Destination u, Destination values, Destination vh,
                                          const Tensor& a, bool full);

}  // namespace tensor
