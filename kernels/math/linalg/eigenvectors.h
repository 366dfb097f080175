#pragma once

// The eigenvalues and right eigenvectors of a small general matrix, from its Schur form. A member owns a vector.

#include "kernels/math/linalg/jacobi.h"
#include "kernels/math/linalg/schur.h"

namespace tensor::math {

template <class T>
struct Complex {
  /// Within a factor of two of the modulus.
  TENSOR_INLINE T size() const { return fabs(real) + fabs(imaginary); }
  TENSOR_INLINE Complex operator-(Complex other) const { return {real - other.real, imaginary - other.imaginary}; }
  TENSOR_INLINE Complex operator*(T factor) const { return {real * factor, imaginary * factor}; }
  TENSOR_INLINE Complex operator*(Complex other) const {
    return {fma(real, other.real, -imaginary * other.imaginary), fma(real, other.imaginary, imaginary * other.real)};
  }
  TENSOR_INLINE Complex operator/(Complex divisor) const {
    const T scale = magnitude_of(divisor.real, divisor.imaginary).scale();
    const Complex mirrored = Complex{divisor.real, -divisor.imaginary} * scale;
    const T square = fma(mirrored.real, mirrored.real, mirrored.imaginary * mirrored.imaginary);
    return *this * mirrored * (scale / square);
  }

  T real;
  T imaginary = 0;
};

/// One eigenvector of a Schur form `t`, by back substitution. Its parts go to column `place` of `x` and, if the value
/// is not real, the next.
template <class T>
class SchurVector {
 public:
  using Number = Complex<T>;

  TENSOR_INLINE SchurVector(Matrix<T> t, Matrix<T> x, int place, Number value)
      : t_(t), x_(x), place_(place), end_(place + (value.imaginary == 0 ? 1 : 2)), value_(value) {}

  TENSOR_INLINE void solve() const {
    for (int i = 0; i < t_.rows; ++i) set(i, {i == place_ ? T{1} : T{0}});
    if (is_complex()) {
      set(place_, value_ - Number{t_(place_ + 1, place_ + 1)});
      set(place_ + 1, {t_(place_ + 1, place_)});
      rescale(place_);
    }
    for (int i = place_ - 1; i >= 0; --i) {
      if (i > 0 && t_(i, i - 1) != 0) {
        solve_block(--i);
      } else {
        set(i, rest_of(i, i + 1) / as_pivot(shifted(i, i)));
      }
      rescale(i);
    }
  }

 private:
  TENSOR_INLINE bool is_complex() const { return end_ == place_ + 2; }
  TENSOR_INLINE Number at(int i) const { return {x_(i, place_), is_complex() ? x_(i, place_ + 1) : 0}; }
  TENSOR_INLINE void set(int i, Number number) const {
    x_(i, place_) = number.real;
    if (is_complex()) x_(i, place_ + 1) = number.imaginary;
  }

  /// An element of t - value I.
  TENSOR_INLINE Number shifted(int i, int j) const { return Number{t_(i, j)} - (i == j ? value_ : Number{0}); }

  /// A repeated eigenvalue gives a zero, which moves by as much as rounding could have.
  TENSOR_INLINE Number as_pivot(Number number) const {
    const T least = greatest(kEpsilon<T> * value_.size(), std::numeric_limits<T>::min() / kEpsilon<T>);
    return number.size() < least ? Number{least} : number;
  }

  /// What a row leaves for the elements before `known` to make up.
  TENSOR_INLINE Number rest_of(int row, int known) const {
    Number rest{0};
    for (int j = known; j < end_; ++j) rest = rest - at(j) * t_(row, j);
    return rest;
  }

  /// Elements i and i + 1, with complete pivoting.
  TENSOR_INLINE void solve_block(int i) const {
    int row = i;
    int column = i;
    for (int k = 1; k < 4; ++k) {
      if (shifted(i + k / 2, i + k % 2).size() <= shifted(row, column).size()) continue;
      row = i + k / 2;
      column = i + k % 2;
    }
    const int other_row = 2 * i + 1 - row;
    const int other_column = 2 * i + 1 - column;
    const Number pivot = as_pivot(shifted(row, column));
    const Number factor = shifted(other_row, column) / pivot;
    const Number rest = rest_of(row, i + 2);
    const Number other = (rest_of(other_row, i + 2) - factor * rest) /
                         as_pivot(shifted(other_row, other_column) - factor * shifted(row, other_column));
    set(other_column, other);
    set(column, (rest - shifted(row, other_column) * other) / pivot);
  }

  /// Brings the elements from `first` on near 1, so that the next division cannot overflow.
  TENSOR_INLINE void rescale(int first) const {
    Magnitude<T> magnitude;
    for (int i = first; i < end_; ++i) magnitude.include(at(i).size());
    for (int i = first; i < end_; ++i) set(i, at(i) * magnitude.scale());
  }

  Matrix<T> t_;
  Matrix<T> x_;
  int place_;
  int end_;
  Number value_;
};

/// See Method::kEig. `notes` has three columns. `z` and `x` are spare room, with no columns if no vectors are wanted.
template <class Team, class T>
TENSOR_INLINE FaultKind decompose_general(const Team& team, Matrix<T> a, Matrix<T> z, Matrix<T> x, Matrix<T> notes) {
  // Balancing needs the small elements of a badly scaled matrix, which would underflow if the greatest were 1.
  constexpr T kHeadroom = sizeof(T) == 4 ? 0x1p64 : 0x1p512;
  const Line<T> real = notes.column(0);
  const Line<T> imaginary = notes.column(1);
  const SchurForm<Team, T> schur(team, a, z, notes.column(2));
  const Magnitude<T> magnitude = normalise_matrix(team, a, real, kHeadroom);
  set_identity(team, z);
  schur.balance();
  const T unit = normalise_matrix(team, a, real).unit() / kHeadroom;
  if (!schur.triangularise(real, imaginary)) return FaultKind::kNotConverged;

  team.share_rolled(0, x.columns, [&](int j) {
    if (imaginary[j] >= 0) SchurVector<T>(a, x, j, {real[j], imaginary[j]}).solve();
  });
  team.share_rolled(0, x.columns, [&](int j) {
    for (int i = 0; i < a.rows; ++i) a(i, j) = 0 - less_dot(team, T{0}, z.row(i), x.column(j), 0, a.rows);
  });
  team.share(0, a.rows, [&](int i) {
    real[i] = real[i] * unit * magnitude.unit();
    imaginary[i] = imaginary[i] * unit * magnitude.unit();
  });
  return outcome_of(magnitude, true);
}

}  // namespace tensor::math
