#pragma once

// Householder reflections, with LAPACK's signs, and the QR factorisation of small matrices.

#include "kernels/math/linalg/team.h"

namespace tensor::math {

/// I - tau v v', on positions `first` to `last`. v[first] stands for 1.
template <class T>
struct Reflection {
  /// One member's work.
  template <class Team>
  TENSOR_INLINE void apply(const Team& team, Line<T> y) const {
    const T along =
        tau * sum_in_blocks(team, y[first], first + 1, last, [&](T& sum, int i) { sum = fma(v[i], y[i], sum); });
    y[first] -= along;
    subtract_multiple(team, y, along, v, first + 1, last);
  }

  Line<T> v;
  T tau;
  int first;
  int last;
};

/// The reflection that leaves only `x[first]`. It writes that element's new value, and v after it.
template <class Team, class T>
TENSOR_INLINE Reflection<T> reflect_onto_first(const Team& team, Line<T> x, int first, int last) {
  Magnitude<T> magnitude = magnitude_along(team, x, first + 1, last);
  const bool needed = magnitude.value() != 0;
  magnitude.include(x[first]);
  const T scale = magnitude.scale();
  const T head = x[first] * scale;
  // The opposite sign keeps head - image from cancelling.
  const T image = -copysign(scaled_length(team, x, first, last, scale), head);
  team.share(first, last, [&](int i) {
    if (needed) x[i] = i == first ? image * magnitude.unit() : x[i] * scale / (head - image);
  });
  return {x, needed ? (image - head) / image : 0, first, last};
}

/// Leaves R in `a`, and as many columns of Q as `q` has. `taus` is spare room.
template <class Team, class T>
TENSOR_INLINE void factor_qr(const Team& team, Matrix<T> a, Matrix<T> q, Line<T> taus) {
  team.each(0, a.order(), [&](int k) {
    const Reflection<T> reflection = reflect_onto_first(team, a.column(k), k, a.rows);
    once(team, [&] { taus[k] = reflection.tau; });
    team.share(k + 1, a.columns, [&](int j) { reflection.apply(team, a.column(j)); });
  });
  set_identity(team, q);
  team.share(0, q.columns, [&](int j) {
    // Later reflections leave a column of the identity alone.
    team.each_backward(0, a.order(), [&](int k) {
      if (k <= j) Reflection<T>{a.column(k), taus[k], k, a.rows}.apply(team, q.column(j));
    });
  });
  team.share(0, a.order(), [&](int j) { team.each(j + 1, a.rows, [&](int i) { a(i, j) = 0; }); });
}

}  // namespace tensor::math
