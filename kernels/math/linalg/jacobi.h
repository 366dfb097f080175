#pragma once

// Symmetric eigenvalues and singular values of small matrices by Jacobi's rotations, whose vectors stay orthogonal
// however close the values are. A member owns a pair of columns.

#include "kernels/math/fault.h"
#include "kernels/math/linalg/householder.h"

namespace tensor::math {

/// The rotation that makes the symmetric matrix [[p, off], [off, q]] diagonal.
template <class T>
struct Rotation {
  TENSOR_INLINE static Rotation of(T p, T q, T off) {
    const T scale = magnitude_of(q - p, off).scale();
    const T gap = (q - p) * scale / 2;
    const T coupling = off * scale;
    return with_tangent(coupling / (gap + copysign(sqrt(fma(gap, gap, coupling * coupling)), gap)));
  }

  TENSOR_INLINE static Rotation with_tangent(T tangent) {
    const T secant = sqrt(fma(tangent, tangent, T{1}));
    return {tangent, tangent / secant, tangent / (1 + secant)};
  }

  /// Written as corrections, since a cosine rounded to 1 would lengthen the vectors each time.
  template <class Team>
  TENSOR_INLINE void apply(const Team& team, Line<T> first, Line<T> second, int length) const {
    struct Pair {
      T x, y;
    };
    team.update(
        0, length, [&](int i) { return Pair{first[i], second[i]}; },
        [&](int i, Pair old) {
          first[i] = fma(-sine, fma(half_tangent, old.x, old.y), old.x);
          second[i] = fma(sine, fma(-half_tangent, old.y, old.x), old.y);
        });
  }

  template <class Team>
  TENSOR_INLINE void apply_to_columns(const Team& team, Matrix<T> a, int p, int q) const {
    if (a.columns > 0) apply(team, a.column(p), a.column(q), a.rows);
  }

  T tangent;
  T sine;
  T half_tangent;
};

/// One round of a tournament among `size` columns, in which each meets at most one other.
struct PairRound {
  template <class Team, class Body>
  TENSOR_INLINE void share_pairs(const Team& team, const Body& body) const {
    // The columns sit in a ring and meet across it. An even count leaves one outside, to meet the odd one out.
    const int ring = (size - 1) | 1;
    team.share_rolled(size % 2, (ring + 1) / 2, [&](int distance) {
      const int ahead = number + distance;
      const int behind = number - distance;
      body(ahead < ring ? ahead : ahead - ring, distance == 0 ? ring : behind < 0 ? behind + ring : behind);
    });
  }

  int size;
  int number;
  int sweep;
};

/// Plays whole tournaments until no `play(round)` in one has rotated. A member that never stops rotating gets false.
template <class Team, class Play>
TENSOR_INLINE bool sweep_until_still(const Team& team, int size, const Play& play) {
  constexpr int kMostSweeps = 60;
  bool rotated = true;
  for (int sweep = 0; sweep < kMostSweeps && team.any(rotated); ++sweep) {
    rotated = false;
    for (int number = 0; number < ((size - 1) | 1); ++number) rotated |= play(PairRound{size, number, sweep});
  }
  return !rotated;
}

/// Orders `values`, a column, by falling `sign` times value, and takes the columns of both matrices along.
template <class Team, class T>
TENSOR_INLINE void sort_spectrum(const Team& team, Matrix<T> values, T sign, Matrix<T> vectors, Matrix<T> others) {
  for (int k = 0; k + 1 < values.rows; ++k) {
    const int next = place_of_greatest(team, values.column(0), k, values.rows, [&](T value) { return sign * value; });
    swap_rows(team, values, k, next);
    if (vectors.columns > 0) swap_rows(team, vectors.transposed(), k, next);
    if (others.columns > 0) swap_rows(team, others.transposed(), k, next);
  }
}

template <class Team, class T>
TENSOR_INLINE void negate_column(const Team& team, Matrix<T> a, int j) {
  // Subtracting leaves zeros positive.
  team.each(0, a.rows, [&](int i) { a(i, j) = 0 - a(i, j); });
}

/// Makes the largest element of each vector positive, and has the columns of `others` follow.
template <class Team, class T>
TENSOR_INLINE void orient_vectors(const Team& team, Matrix<T> vectors, Matrix<T> others) {
  team.share(0, vectors.columns, [&](int j) {
    if (vectors(place_of_largest(team, vectors.column(j), 0, vectors.rows), j) > 0) return;
    negate_column(team, vectors, j);
    if (others.columns > 0) negate_column(team, others, j);
  });
}

template <class T>
TENSOR_INLINE FaultKind outcome_of(Magnitude<T> magnitude, bool converged) {
  return !is_finite(magnitude.value()) ? FaultKind::kNotFinite
         : converged                   ? FaultKind::kNone
                                       : FaultKind::kNotConverged;
}

/// Leaves the rising values in the first of three columns of `notes`. `vectors` may have no columns.
template <class Team, class T>
TENSOR_INLINE FaultKind diagonalise(const Team& team, Matrix<T> a, Matrix<T> vectors, Matrix<T> notes) {
  const int size = a.rows;
  // The diagonal is kept here, where a rotation changes it by one product. The copy in `a` is never read.
  const Line<T> values = notes.column(0);
  const Line<T> sines = notes.column(1);
  const Line<T> half_tangents = notes.column(2);
  mirror_lower(team, a);
  const Magnitude<T> magnitude = normalise_matrix(team, a, values);
  team.share(0, size, [&](int i) { values[i] = a(i, i); });
  set_identity(team, vectors);

  const bool converged = sweep_until_still(team, size, [&](PairRound round) {
    bool rotated = false;
    round.share_pairs(team, [&](int p, int q) {
      const T off = a(q, p);
      const T least = kEpsilon<T> * kEpsilon<T>;
      sines[p] = 0;
      if (fabs(off) <= least || off * off <= least / 4 * fabs(values[p] * values[q])) return;
      const auto rotation = Rotation<T>::of(values[p], values[q], off);
      values[p] = fma(-rotation.tangent, off, values[p]);
      values[q] = fma(rotation.tangent, off, values[q]);
      sines[p] = rotation.sine;
      half_tangents[p] = rotation.half_tangent;
      rotation.apply_to_columns(team, a, p, q);
      rotation.apply_to_columns(team, vectors, p, q);
      rotated = true;
    });
    round.share_pairs(team, [&](int p, int q) {
      if (sines[p] != 0) Rotation<T>{0, sines[p], half_tangents[p]}.apply(team, a.row(p), a.row(q), size);
      a(p, q) = a(q, p) = 0;
    });
    return rotated;
  });

  team.share(0, size, [&](int i) { values[i] *= magnitude.unit(); });
  sort_spectrum(team, Matrix<T>{notes.data, size, 1, 1, 0}, T{-1}, vectors, {});
  orient_vectors(team, vectors, {});
  return outcome_of(magnitude, converged);
}

/// The dot products among two columns.
template <class T>
struct Gram {
  TENSOR_INLINE void operator+=(const Gram& other) { *this = {pp + other.pp, qq + other.qq, pq + other.pq}; }

  T pp, qq, pq;
};

/// Rotates columns p and q of `a` and `v` unless their cosine in `a` is within `tolerance`, and returns whether it did.
template <class Team, class T>
TENSOR_INLINE bool orthogonalise_pair(const Team& team, Matrix<T> a, Matrix<T> v, int p, int q, T tolerance) {
  // A column this short is rounding error, which would otherwise be rotated until it underflowed.
  constexpr T kLeastSquare = kEpsilon<T> * kEpsilon<T> * kEpsilon<T> * kEpsilon<T>;
  const Gram<T> gram = sum_in_blocks(team, Gram<T>{}, 0, a.rows, [&](Gram<T>& sum, int i) {
    sum = {fma(a(i, p), a(i, p), sum.pp), fma(a(i, q), a(i, q), sum.qq), fma(a(i, p), a(i, q), sum.pq)};
  });
  if (gram.pp < kLeastSquare || gram.qq < kLeastSquare || fabs(gram.pq) <= tolerance * sqrt(gram.pp) * sqrt(gram.qq))
    return false;
  const auto rotation = Rotation<T>::of(gram.pp, gram.qq, gram.pq);
  rotation.apply_to_columns(team, a, p, q);
  rotation.apply_to_columns(team, v, p, q);
  return true;
}

/// Of a matrix that is not wide. Leaves the falling values in the first of two columns of `notes`. `u` and `v` may
/// both have no columns.
template <class Team, class T>
TENSOR_INLINE FaultKind decompose_singular(const Team& team, Matrix<T> a, Matrix<T> u, Matrix<T> v, Matrix<T> notes) {
  const Line<T> values = notes.column(0);
  const Magnitude<T> magnitude = normalise_matrix(team, a, values);
  set_identity(team, v);
  // Convergence is quadratic, and seldom takes over ten sweeps. After twice that, a dot product's usual rounding error
  // gives way to its worst.
  constexpr int kPatience = 20;
  const T usual = kEpsilon<T> * sqrt(static_cast<T>(a.rows));
  const bool converged = sweep_until_still(team, a.columns, [&](PairRound round) {
    const T tolerance = round.sweep < kPatience ? usual : kEpsilon<T> * static_cast<T>(a.rows);
    bool rotated = false;
    round.share_pairs(team, [&](int p, int q) { rotated |= orthogonalise_pair(team, a, v, p, q, tolerance); });
    return rotated;
  });

  team.share(0, a.columns, [&](int j) {
    const Magnitude<T> own = magnitude_along(team, a.column(j), 0, a.rows);
    values[j] = scaled_length(team, a.column(j), 0, a.rows, own.scale()) * own.unit();
  });
  sort_spectrum(team, Matrix<T>{notes.data, a.columns, 1, 1, 0}, T{1}, v, a);
  team.share(0, a.columns, [&](int j) { values[j] *= magnitude.unit(); });
  if (v.columns > 0) {
    orient_vectors(team, v, a);
    // Dividing the columns by their lengths would give no basis where some vanish, or where U has more.
    factor_qr(team, a, u, notes.column(1));
    team.share(0, a.columns, [&](int j) {
      if (a(j, j) < 0) negate_column(team, u, j);
    });
  }
  return outcome_of(magnitude, converged);
}

}  // namespace tensor::math
