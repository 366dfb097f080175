// The factorisations with orthogonal factors: QR, symmetric eigenvalues and singular values.

#include "src/ops/factorisation.h"

namespace tensor {
namespace {

using math::Method;
using Form = Factorisation::Form;

const char* with_driver(const char* op, std::optional<std::string_view> driver) {
  if (driver && driver != "gesvd" && driver != "gesvdj" && driver != "gesvda")
    fail(op, "the driver must be gesvd, gesvdj or gesvda, not '", *driver, "'");
  return op;
}

Tensor singular_values_to(const char* op, Destination values, const Tensor& a) {
  check_matrices(op, a);
  Factorisation job(op, Method::kSvd, a.size(-2) < a.size(-1) ? a.mT() : a, {.vectors = false});
  job.want(math::kNotes, values, std::min(a.size(-2), a.size(-1)), 1, Form::kVector);
  return job.run()[math::kNotes];
}

}  // namespace

Factors eigh_to(const char* op, Destination values, std::optional<Destination> vectors, const Tensor& a,
                std::string_view triangle) {
  check_square(op, a);
  const bool upper = triangle == "U" || triangle == "u";
  if (!upper && triangle != "L" && triangle != "l") fail(op, "the triangle must be L or U, not '", triangle, "'");
  Factorisation job(op, Method::kEigh, upper ? a.mT() : a, {.vectors = vectors.has_value()});
  job.want(math::kNotes, values, a.size(-1), 1, Form::kVector);
  if (vectors) job.want(math::kSecond, *vectors, a.size(-1), a.size(-1));
  return job.run();
}

std::tuple<Tensor, Tensor> qr_to(const char* op, Destination q, Destination r, const Tensor& a, std::string_view mode) {
  check_matrices(op, a);
  if (mode != "reduced" && mode != "complete" && mode != "r")
    fail(op, "the mode must be reduced, complete or r, not '", mode, "'");
  const int64_t inner = mode == "complete" ? a.size(-2) : std::min(a.size(-2), a.size(-1));
  Factorisation job(op, Method::kQr, a);
  job.want(math::kMatrix, r, inner, a.size(-1));
  if (mode == "r") return {a.new_empty({0}), job.run()[math::kMatrix]};
  job.set_other_columns(inner);
  job.want(math::kSecond, q, a.size(-2), inner);
  const Factors factors = job.run();
  return {factors[math::kSecond], factors[math::kMatrix]};
}

std::tuple<Tensor, Tensor, Tensor> svd_to(const char* op, Destination u, Destination values, Destination vh,
                                          const Tensor& a, bool full) {
  check_matrices(op, a);
  // The transpose of a wide matrix has U and V the other way round.
  const bool wide = a.size(-2) < a.size(-1);
  const auto [order, length] = std::minmax({a.size(-2), a.size(-1)});
  const int64_t vectors = full ? length : order;
  const math::Slot left = wide ? math::kSecond : math::kThird;
  const math::Slot right = wide ? math::kThird : math::kSecond;
  Factorisation job(op, Method::kSvd, wide ? a.mT() : a);
  job.set_other_columns(vectors);
  job.want(left, u, a.size(-2), wide ? order : vectors);
  job.want(math::kNotes, values, order, 1, Form::kVector);
  job.want(right, vh, a.size(-1), wide ? vectors : order, Form::kTransposed);
  const Factors factors = job.run();
  return {factors[left], factors[math::kNotes], factors[right]};
}

std::tuple<Tensor, Tensor> linalg_qr(const Tensor& a, std::string_view mode) {
  return qr_to("linalg_qr", {}, {}, a, mode);
}
std::tuple<Tensor&, Tensor&> linalg_qr_out(Tensor& q, Tensor& r, const Tensor& a, std::string_view mode) {
  if (mode == "r") {
    const auto [none, triangle] = linalg_qr(a, mode);
    deliver_all("linalg_qr", {&q, &r}, {none, triangle});
  } else {
    qr_to("linalg_qr", into(q), into(r), a, mode);
  }
  return {q, r};
}

std::tuple<Tensor, Tensor> linalg_eigh(const Tensor& a, std::string_view triangle) {
  const Factors factors = eigh_to("linalg_eigh", {}, Destination(), a, triangle);
  return {factors[math::kNotes], factors[math::kSecond]};
}
std::tuple<Tensor&, Tensor&> linalg_eigh_out(Tensor& values, Tensor& vectors, const Tensor& a,
                                             std::string_view triangle) {
  eigh_to("linalg_eigh", into(values), into(vectors), a, triangle);
  return {values, vectors};
}

Tensor linalg_eigvalsh(const Tensor& a, std::string_view triangle) {
  return eigh_to("linalg_eigvalsh", {}, std::nullopt, a, triangle)[math::kNotes];
}
Tensor& linalg_eigvalsh_out(Tensor& out, const Tensor& a, std::string_view triangle) {
  eigh_to("linalg_eigvalsh", into(out), std::nullopt, a, triangle);
  return out;
}

std::tuple<Tensor, Tensor, Tensor> linalg_svd(const Tensor& a, bool full_matrices,
                                              std::optional<std::string_view> driver) {
  return svd_to(with_driver("linalg_svd", driver), {}, {}, {}, a, full_matrices);
}
std::tuple<Tensor&, Tensor&, Tensor&> linalg_svd_out(Tensor& u, Tensor& values, Tensor& vh, const Tensor& a,
                                                     bool full_matrices, std::optional<std::string_view> driver) {
  svd_to(with_driver("linalg_svd", driver), into(u), into(values), into(vh), a, full_matrices);
  return {u, values, vh};
}

Tensor linalg_svdvals(const Tensor& a, std::optional<std::string_view> driver) {
  return singular_values_to(with_driver("linalg_svdvals", driver), {}, a);
}
Tensor& linalg_svdvals_out(Tensor& out, const Tensor& a, std::optional<std::string_view> driver) {
  return written(out, singular_values_to(with_driver("linalg_svdvals", driver), into(out), a));
}

}  // namespace tensor
