// Linear systems, and the factorisations that solve them.

#include "src/ops/factorisation.h"

namespace tensor {
namespace {

using math::Method;
using Form = Factorisation::Form;

Tensor inverse_to(const char* op, Destination out, Method method, const Tensor& a, bool transposed = false) {
  check_square(op, a);
  Factorisation job(op, method, transposed ? a.mT() : a, {.inverts = true});
  job.want(math::kSecond, out, a.size(-1), a.size(-1));
  return job.run()[math::kSecond];
}

/// x a = b is solved as a' x' = b'.
Tensor solve_matrices(const char* op, Destination out, Method method, const Tensor& a, const Tensor& b, bool left,
                      const math::MethodOptions& options = {}) {
  check_sides(op, a, b, left);
  Factorisation job(op, method, left ? a : a.mT(), options, left ? b : b.mT());
  job.want(math::kSecond, out, a.size(-1), b.size(left ? -1 : -2), left ? Form::kMatrix : Form::kTransposed);
  if (!left && method == Method::kSolve) job.by_rows(math::kSecond);
  return job.run()[math::kSecond];
}

Tensor solve_to(Destination out, const Tensor& a, const Tensor& b, bool left) {
  constexpr const char* kOp = "linalg_solve";
  check_square(kOp, a);
  if (!holds_vectors(kOp, a, b)) return solve_matrices(kOp, out, Method::kSolve, a, b, left);
  if (!left) fail(kOp, "cannot solve for the vectors ", b.sizes(), " from the right; give them as rows of matrices");
  const Tensor columns = b.unsqueeze(-1);
  check_sides(kOp, a, columns);
  Factorisation job(kOp, Method::kSolve, a, {}, columns);
  job.want(math::kSecond, out, a.size(-1), 1, Form::kVector);
  return job.run()[math::kSecond];
}

Factors lu_to(Destination lu, Destination pivots, const Tensor& a, bool pivot) {
  constexpr const char* kOp = "linalg_lu_factor";
  check_matrices(kOp, a);
  Factorisation job(kOp, Method::kLu, a, {.pivots = pivot});
  job.want(math::kMatrix, lu, a.size(-2), a.size(-1));
  job.want(math::kNotes, pivots, std::min(a.size(-2), a.size(-1)), 1, Form::kVector);
  return job.run();
}

Tensor determinant_to(const char* op, Destination out, const Tensor& a) {
  check_square(op, a);
  Factorisation job(op, Method::kDeterminant, a);
  job.want(math::kNotes, out, 1, 1, Form::kNumber);
  return job.run()[math::kNotes];
}

Tensor cholesky_to(Destination out, const Tensor& a, bool upper) {
  constexpr const char* kOp = "linalg_cholesky";
  check_square(kOp, a);
  Factorisation job(kOp, Method::kCholesky, upper ? a.mT() : a);
  job.want(math::kMatrix, out, a.size(-1), a.size(-1), upper ? Form::kTransposed : Form::kMatrix);
  return job.run()[math::kMatrix];
}

Tensor cholesky_solve_to(Destination out, const Tensor& b, const Tensor& factor, bool upper) {
  constexpr const char* kOp = "cholesky_solve";
  check_square(kOp, factor);
  return solve_matrices(kOp, out, Method::kCholeskySolve, upper ? factor.mT() : factor, b, /*left=*/true);
}

}  // namespace

Tensor solve_triangular_to(const char* op, Destination out, const Tensor& a, const Tensor& b, bool upper, bool left,
                           bool unit) {
  check_square(op, a);
  return solve_matrices(op, out, Method::kSolveTriangular, a, b, left, {.upper = upper == left, .unit = unit});
}

Tensor linalg_inv(const Tensor& a) { return inverse_to("linalg_inv", {}, Method::kSolve, a); }
Tensor& linalg_inv_out(Tensor& out, const Tensor& a) {
  return written(out, inverse_to("linalg_inv", into(out), Method::kSolve, a));
}
Tensor inverse(const Tensor& a) { return inverse_to("inverse", {}, Method::kSolve, a); }
Tensor& inverse_out(Tensor& out, const Tensor& a) {
  return written(out, inverse_to("inverse", into(out), Method::kSolve, a));
}

Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left) { return solve_to({}, a, b, left); }
Tensor& linalg_solve_out(Tensor& out, const Tensor& a, const Tensor& b, bool left) {
  return written(out, solve_to(into(out), a, b, left));
}

Tensor linalg_solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left, bool unitriangular) {
  return solve_triangular_to("linalg_solve_triangular", {}, a, b, upper, left, unitriangular);
}
Tensor& linalg_solve_triangular_out(Tensor& out, const Tensor& a, const Tensor& b, bool upper, bool left,
                                    bool unitriangular) {
  return written(out, solve_triangular_to("linalg_solve_triangular", into(out), a, b, upper, left, unitriangular));
}

std::tuple<Tensor, Tensor> linalg_lu_factor(const Tensor& a, bool pivot) {
  const Factors factors = lu_to({}, {}, a, pivot);
  return {factors[math::kMatrix], factors[math::kNotes]};
}
std::tuple<Tensor&, Tensor&> linalg_lu_factor_out(Tensor& lu, Tensor& pivots, const Tensor& a, bool pivot) {
  lu_to(into(lu), into(pivots), a, pivot);
  return {lu, pivots};
}

Tensor linalg_det(const Tensor& a) { return determinant_to("linalg_det", {}, a); }
Tensor& linalg_det_out(Tensor& out, const Tensor& a) {
  return written(out, determinant_to("linalg_det", into(out), a));
}
Tensor det(const Tensor& a) { return determinant_to("det", {}, a); }

Tensor linalg_cholesky(const Tensor& a, bool upper) { return cholesky_to({}, a, upper); }
Tensor& linalg_cholesky_out(Tensor& out, const Tensor& a, bool upper) {
  return written(out, cholesky_to(into(out), a, upper));
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  return cholesky_solve_to({}, b, factor, upper);
}
Tensor& cholesky_solve_out(Tensor& out, const Tensor& b, const Tensor& factor, bool upper) {
  return written(out, cholesky_solve_to(into(out), b, factor, upper));
}

Tensor cholesky_inverse(const Tensor& factor, bool upper) {
  return inverse_to("cholesky_inverse", {}, Method::kCholeskySolve, factor, upper);
}
Tensor& cholesky_inverse_out(Tensor& out, const Tensor& factor, bool upper) {
  return written(out, inverse_to("cholesky_inverse", into(out), Method::kCholeskySolve, factor, upper));
}

}  // namespace tensor
