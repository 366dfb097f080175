#pragma once

// The real Schur form of a small general matrix, by balancing and Francis's double-shift QR iteration. The steps
// depend on the values, so a team that runs this keeps step with no other.

#include "kernels/math/linalg/householder.h"

namespace tensor::math {

/// Transforms `h` by similarities, which it gathers in `z` unless that has no columns.
template <class Team, class T>
class SchurForm {
 public:
  TENSOR_INLINE SchurForm(const Team& team, Matrix<T> h, Matrix<T> z, Line<T> spare)
      : team_(team), h_(h), z_(z), spare_(spare), size_(h.rows) {}

  /// Moves the eigenvalues that can be read off to the ends, and evens out the rows and columns between those.
  TENSOR_INLINE void balance() const {
    int first = 0;
    int last = size_;
    for (int i = last - 1; i >= 0; --i) {
      if (!is_alone(h_.row(i), i, first, last)) continue;
      exchange(i, --last);
      i = last;
    }
    for (int j = first; j < last; ++j) {
      if (!is_alone(h_.column(j), j, first, last)) continue;
      exchange(j, first);
      j = first++;
    }
    team_.share(0, size_, [&](int i) { spare_[i] = 1; });
    for (bool changed = true; changed;) {
      changed = false;
      for (int i = first; i < last; ++i) changed |= even_out(i, first, last);
    }
  }

  /// Leaves `h` triangular but for a 2 by 2 block for each conjugate pair. Returns false if it does not converge.
  TENSOR_INLINE bool triangularise(Line<T> real, Line<T> imaginary) const {
    constexpr int kMostSteps = 300;
    for (int k = 0; k + 2 < size_; ++k) eliminate(k, size_);
    for (int end = size_ - 1, steps = 0; end >= 0;) {
      const int start = split_off(end, steps);
      if (start + 1 < end) {
        if (++steps > kMostSteps) return false;
        chase_bulge(start, end, steps);
        continue;
      }
      start == end ? record(real, imaginary, end, h_(end, end), 0) : settle_pair(real, imaginary, start);
      end = start - 1;
      steps = 0;
    }
    return true;
  }

 private:
  /// A 2 by 2 block, scaled. Its eigenvalues are d + half_gap ± sqrt(discriminant).
  struct Block {
    TENSOR_INLINE T half_gap() const { return (a - d) / 2; }
    TENSOR_INLINE T discriminant() const { return fma(half_gap(), half_gap(), b * c); }
    /// From d to the farther of two real eigenvalues, and to the nearer.
    TENSOR_INLINE T far() const { return half_gap() + copysign(sqrt(discriminant()), half_gap()); }
    TENSOR_INLINE T near() const { return far() == 0 ? 0 : -b / far() * c; }
    TENSOR_INLINE Magnitude<T> magnitude() const { return magnitude_of(a, b, c, d); }
    TENSOR_INLINE Block times(T scale) const { return {a * scale, b * scale, c * scale, d * scale}; }

    T a, b, c, d;
  };

  TENSOR_INLINE Block block_at(int i) const { return {h_(i, i), h_(i, i + 1), h_(i + 1, i), h_(i + 1, i + 1)}; }

  TENSOR_INLINE bool is_alone(Line<T> line, int place, int first, int last) const {
    bool alone = true;
    team_.each(first, last, [&](int i) { alone = alone && (i == place || line[i] == 0); });
    return alone;
  }

  TENSOR_INLINE void exchange(int i, int k) const {
    swap_rows(team_, h_, i, k);
    swap_rows(team_, h_.transposed(), i, k);
    if (z_.columns > 0) swap_rows(team_, z_.transposed(), i, k);
  }

  /// Scales column i by a power of two and row i by its reciprocal, if that shrinks them. `spare_` has the factors so
  /// far.
  TENSOR_INLINE bool even_out(int i, int first, int last) const {
    // A third of the exponent's range, so that neither the vectors nor the elements outside the block overflow.
    constexpr T kMostFactor = sizeof(T) == 4 ? 0x1p40 : 0x1p340;
    const T column = magnitude_along(team_, h_.column(i), first, last).value();
    const T row = magnitude_along(team_, h_.row(i), first, last).value();
    T factor = 1;
    while (column * factor * 2 < row / factor && spare_[i] * factor < kMostFactor) factor *= 2;
    while (row / factor * 2 < column * factor && spare_[i] * factor > 1 / kMostFactor) factor /= 2;
    if (!(column * factor + row / factor < static_cast<T>(0.95) * (column + row))) return false;
    team_.share(0, size_, [&](int k) {
      if (z_.columns > 0) z_(k, i) *= factor;
      if (k == i) {
        spare_[i] *= factor;
      } else {
        h_(k, i) *= factor;
        h_(i, k) /= factor;
      }
    });
    return true;
  }

  /// Reflects rows and columns alike. Those that it leaves out hold zeros, or the reflection itself.
  TENSOR_INLINE void transform(const Reflection<T>& reflection) const {
    team_.share_rolled(reflection.first, size_, [&](int j) { reflection.apply(team_, h_.column(j)); });
    team_.share_rolled(0, size_, [&](int i) {
      if (i <= reflection.last) reflection.apply(team_, h_.row(i));
      if (z_.columns > 0) reflection.apply(team_, z_.row(i));
    });
  }

  /// Zeroes a column from two below its diagonal to `last`.
  TENSOR_INLINE void eliminate(int column, int last) const {
    transform(reflect_onto_first(team_, h_.column(column), column + 1, last));
    team_.share(column + 2, last, [&](int i) { h_(i, column) = 0; });
  }

  /// Transforms so that a vector on positions `first` to `last`, two or three, becomes the first of those axes.
  TENSOR_INLINE void turn_onto_axis(int first, int last, T x, T y, T z) const {
    team_.share(first, last, [&](int i) { spare_[i] = i == first ? x : i == first + 1 ? y : z; });
    transform(reflect_onto_first(team_, spare_, first, last));
  }

  /// The start of the block that ends at `end` and has nothing negligible under its diagonal.
  TENSOR_INLINE int split_off(int end, int steps) const {
    // Beside its neighbours, which keeps small eigenvalues accurate; or, if that stalls, beside the whole matrix.
    constexpr int kPatience = 30;
    const T least = steps < kPatience ? std::numeric_limits<T>::min() / kEpsilon<T> : kEpsilon<T>;
    int start = end;
    for (; start > 0; --start) {
      const Block block = block_at(start - 1);
      if (fabs(block.c) <= greatest(least, kEpsilon<T> / 2 * (fabs(block.a) + fabs(block.d)))) break;
    }
    if (start > 0) once(team_, [&] { h_(start, start - 1) = 0; });
    return start;
  }

  /// A block whose eigenvalues are the shifts: those of the last 2 by 2, or the nearer twice if they are real.
  TENSOR_INLINE Block shifts(int end, int steps) const {
    constexpr int kStepsBetweenNudges = 10;
    const Block corner = block_at(end - 1);
    if (steps % kStepsBetweenNudges == 0) {
      // An unrelated pair breaks the symmetry that stalls a permutation matrix, for one.
      const T reach = fabs(corner.c) + fabs(h_(end - 1, end - 2));
      const T centre = fma(static_cast<T>(0.75), reach, corner.d);
      return {centre, static_cast<T>(-0.4375) * reach, reach, centre};
    }
    const Block scaled = corner.times(corner.magnitude().scale());
    if (scaled.discriminant() < 0) return corner;
    const T nearer = fma(scaled.near(), corner.magnitude().unit(), corner.d);
    return {nearer, 0, 0, nearer};
  }

  TENSOR_INLINE void chase_bulge(int start, int end, int steps) const {
    // The first column of (H - s1)(H - s2), over a scale.
    Block shift = shifts(end, steps);
    Block top = block_at(start);
    const T below = h_(start + 2, start + 1);
    const T scale =
        magnitude_of(top.a - shift.a, top.a - shift.d, top.c, sqrt(fabs(shift.b)) * sqrt(fabs(shift.c))).scale();
    const T x = fma((top.a - shift.a) * scale, top.a - shift.d, fma(top.c * scale, top.b, -shift.b * scale * shift.c));
    turn_onto_axis(start, start + 3, x, top.c * scale * ((top.a - shift.a) + (top.d - shift.d)), top.c * scale * below);
    for (int column = start; column + 1 < end; ++column) eliminate(column, column + 3 < end ? column + 4 : end + 1);
  }

  TENSOR_INLINE void record(Line<T> real, Line<T> imaginary, int i, T real_part, T imaginary_part) const {
    once(team_, [&] {
      real[i] = real_part;
      imaginary[i] = imaginary_part;
    });
  }

  /// Records the eigenvalues of the block at `i`, and makes it triangular if they are real.
  TENSOR_INLINE void settle_pair(Line<T> real, Line<T> imaginary, int i) const {
    const T unit = block_at(i).magnitude().unit();
    const Block block = block_at(i).times(block_at(i).magnitude().scale());
    const bool is_real = block.discriminant() >= 0;
    const T height = is_real ? 0 : sqrt(-block.discriminant()) * unit;
    record(real, imaginary, i, (block.d + (is_real ? block.far() : block.half_gap())) * unit, height);
    record(real, imaginary, i + 1, (block.d + (is_real ? block.near() : block.half_gap())) * unit, 0 - height);
    if (!is_real) return;
    turn_onto_axis(i, i + 2, block.far(), block.c, 0);
    once(team_, [&] {
      h_(i, i) = real[i];
      h_(i + 1, i) = 0;
      h_(i + 1, i + 1) = real[i + 1];
    });
  }

  Team team_;
  Matrix<T> h_;
  Matrix<T> z_;
  Line<T> spare_;
  int size_;
};

}  // namespace tensor::math
