#pragma once

// What the small factorisations are written in. A team works on one matrix: a CPU thread, or one or more threads of a
// GPU. All its members run the same code and hold the same local values, and write only inside `share`:
//
//   each(first, last, body)           every member takes every index, in order; `each_backward` in reverse
//   update(first, last, read, write)  as `each` of write(i, read(i)), where no index reads what another writes
//   share(first, last, body)          each index goes to one member, between two barriers, and no index reads what
//                                     another writes; `share_rolled` is for bodies too long to unroll
//   any(flag)                         whether any member, or any team that keeps step with this one, has it set
//
// Teams in one warp keep step, so no call of `share` may depend on a matrix's values, except through `any`.
// The arithmetic does not depend on the team, and so neither do the bits of a result.

#include "kernels/math/elementary.h"

namespace tensor::math {

/// A team of one. With a capacity, which no index reaches, its loops unroll and offsets become constants.
template <int Capacity = 0>
struct Solo {
  template <class Body>
  TENSOR_INLINE static void each(int first, int last, const Body& body) {
    if constexpr (Capacity == 0) {
      for (int i = first; i < last; ++i) body(i);
    } else {
      TENSOR_UNROLL
      for (int i = 0; i < Capacity; ++i) {
        if (i >= first && i < last) body(i);
      }
    }
  }

  template <class Body>
  TENSOR_INLINE static void each_backward(int first, int last, const Body& body) {
    const int end = Capacity == 0 ? last : Capacity;
    each(end - last, end - first, [&](int i) { body(end - 1 - i); });
  }

  template <class Read, class Write>
  TENSOR_INLINE static void update(int first, int last, const Read& read, const Write& write) {
    each(first, last, [&](int i) { write(i, read(i)); });
  }

  template <class Body>
  TENSOR_INLINE static void share(int first, int last, const Body& body) {
    each(first, last, body);
  }

  template <class Body>
  TENSOR_INLINE static void share_rolled(int first, int last, const Body& body) {
    TENSOR_NO_UNROLL
    for (int i = first; i < last; ++i) body(i);
  }

  TENSOR_INLINE static bool any(bool flag) { return flag; }
};

/// Has one member make a write.
template <class Team, class Body>
TENSOR_INLINE void once(const Team& team, const Body& body) {
  team.share(0, 1, [&](int /*only*/) { body(); });
}

/// A row or a column.
template <class T>
struct Line {
  TENSOR_INLINE T& operator[](int i) const { return data[i * step]; }

  T* data;
  int step;
};

template <class T>
struct Matrix {
  TENSOR_INLINE T& operator()(int i, int j) const { return data[i * row_step + j * column_step]; }
  TENSOR_INLINE Line<T> row(int i) const { return {data + i * row_step, column_step}; }
  TENSOR_INLINE Line<T> column(int j) const { return {data + j * column_step, row_step}; }
  TENSOR_INLINE Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }
  TENSOR_INLINE int order() const { return rows < columns ? rows : columns; }

  T* data;
  int rows;
  int columns;
  int row_step;
  int column_step;
};

template <class T>
inline constexpr T kEpsilon = std::numeric_limits<T>::epsilon();

/// The greatest of some magnitudes, with NaN above all, and a power of two that brings it near 1.
template <class T>
class Magnitude {
 public:
  TENSOR_INLINE void include(T value) {
    const auto bits = bit_cast<Bits>(fabs(value));
    bits_ = bits > bits_ ? bits : bits_;
  }
  TENSOR_INLINE T value() const { return bit_cast<T>(bits_); }
  TENSOR_INLINE T scale() const { return bit_cast<T>((2 * kBias - exponent()) << kFractionBits); }
  /// The reciprocal of that.
  TENSOR_INLINE T unit() const { return bit_cast<T>(exponent() << kFractionBits); }

 private:
  using Bits = UnsignedOfSize<sizeof(T)>;
  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr Bits kBias = std::numeric_limits<T>::max_exponent - 1;

  /// Biased, and such that both powers are normal.
  TENSOR_INLINE Bits exponent() const {
    const Bits field = bits_ >> kFractionBits;
    return field < 1 ? 1 : field < 2 * kBias ? field : 2 * kBias - 1;
  }

  Bits bits_ = 0;
};

template <class T, class... Others>
TENSOR_INLINE Magnitude<T> magnitude_of(T value, Others... others) {
  Magnitude<T> magnitude;
  magnitude.include(value);
  (magnitude.include(others), ...);
  return magnitude;
}

template <class Team, class T>
TENSOR_INLINE Magnitude<T> magnitude_along(const Team& team, Line<T> x, int first, int last) {
  Magnitude<T> magnitude;
  team.each(first, last, [&](int i) { magnitude.include(x[i]); });
  return magnitude;
}

/// Has `add(sum, i)` add each term, in blocks. A single running sum of like terms would gather all their errors.
template <class Team, class Sum, class Add>
TENSOR_INLINE Sum sum_in_blocks(const Team& team, Sum start, int first, int last, const Add& add) {
  constexpr int kBlock = 32;
  Sum total{};
  TENSOR_NO_UNROLL
  do {
    team.each(first, first + kBlock < last ? first + kBlock : last, [&](int i) { add(start, i); });
    total += start;
    start = {};
    first += kBlock;
  } while (first < last);
  return total;
}

/// The Euclidean length of `x` times `scale`.
template <class Team, class T>
TENSOR_INLINE T scaled_length(const Team& team, Line<T> x, int first, int last, T scale) {
  return sqrt(
      sum_in_blocks(team, T{0}, first, last, [&](T& sum, int i) { sum = fma(x[i] * scale, x[i] * scale, sum); }));
}

/// `start` less the dot product of two short lines.
template <class Team, class T>
TENSOR_INLINE T less_dot(const Team& team, T start, Line<T> x, Line<T> y, int first, int last) {
  team.each(first, last, [&](int i) { start = fma(-x[i], y[i], start); });
  return start;
}

/// y -= factor x.
template <class Team, class T>
TENSOR_INLINE void subtract_multiple(const Team& team, Line<T> y, T factor, Line<T> x, int first, int last) {
  team.update(first, last, [&](int i) { return fma(-factor, x[i], y[i]); }, [&](int i, T value) { y[i] = value; });
}

/// The first position of the greatest `key(x[i])`. A NaN is taken if there is one.
template <class Team, class T, class Key>
TENSOR_INLINE int place_of_greatest(const Team& team, Line<T> x, int first, int last, const Key& key) {
  int place = first;
  T best = key(x[first]);
  team.each(first + 1, last, [&](int i) {
    const T value = key(x[i]);
    const bool better = value > best || is_nan(value);
    place = better ? i : place;
    best = better ? value : best;
  });
  return place;
}

template <class Team, class T>
TENSOR_INLINE int place_of_largest(const Team& team, Line<T> x, int first, int last) {
  return place_of_greatest(team, x, first, last, [](T value) { return fabs(value); });
}

template <class Team, class T>
TENSOR_INLINE void swap_rows(const Team& team, Matrix<T> a, int i, int k) {
  team.share(0, a.columns, [&](int j) {
    const T held = a(i, j);
    a(i, j) = a(k, j);
    a(k, j) = held;
  });
}

template <class Team, class T>
TENSOR_INLINE void set_identity(const Team& team, Matrix<T> a) {
  team.share(0, a.columns, [&](int j) { team.each(0, a.rows, [&](int i) { a(i, j) = i == j ? 1 : 0; }); });
}

/// Copies the lower triangle to the upper.
template <class Team, class T>
TENSOR_INLINE void mirror_lower(const Team& team, Matrix<T> a) {
  team.share(0, a.columns, [&](int j) { team.each(0, j, [&](int i) { a(i, j) = a(j, i); }); });
}

/// Scales a matrix so that its greatest magnitude is near `goal`, a power of two, and returns what that was. A matrix
/// that is not finite becomes zeros, on which every iteration ends at once. `spare` has an element for each column.
template <class Team, class T>
TENSOR_INLINE Magnitude<T> normalise_matrix(const Team& team, Matrix<T> a, Line<T> spare, T goal = 1) {
  team.share(0, a.columns, [&](int j) { spare[j] = magnitude_along(team, a.column(j), 0, a.rows).value(); });
  const Magnitude<T> magnitude = magnitude_along(team, spare, 0, a.columns);
  const bool finite = is_finite(magnitude.value());
  const T raising = magnitude.value() > 1 ? goal : 1;
  team.share(0, a.columns, [&](int j) {
    team.each(0, a.rows,
              [&](int i) { a(i, j) = finite ? a(i, j) * (magnitude.scale() * raising) * (goal / raising) : 0; });
  });
  return magnitude;
}

}  // namespace tensor::math
