// Least squares, composed of a QR or a singular value factorisation.

#include <cctype>

#include "src/ops/factorisation.h"

namespace tensor {
namespace {

constexpr const char* kOp = "linalg_lstsq";

Tensor solve_by_qr(const Tensor& a, const Tensor& b) {
  const bool wide = a.size(-2) < a.size(-1);
  const auto [q, r] = qr_to(kOp, {}, {}, wide ? a.mT() : a, "reduced");
  return wide ? q.matmul(solve_triangular_to(kOp, {}, r.mT(), b, /*upper=*/false))
              : solve_triangular_to(kOp, {}, r, q.mT().matmul(b), /*upper=*/true);
}

/// The solution, the rank and the singular values.
std::tuple<Tensor, Tensor, Tensor> solve_by_svd(const Tensor& a, const Tensor& b, std::optional<double> rcond) {
  const double epsilon = epsilon_of(a.dtype());
  const double least = !rcond       ? epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1)))
                       : *rcond < 0 ? epsilon / 2
                                    : *rcond;
  const auto [u, values, vh] = svd_to(kOp, {}, {}, {}, a, /*full=*/false);
  const Tensor kept = values > values.slice(-1, 0, 1) * least;
  // Dividing by infinity drops a direction, and keeps a NaN of b's.
  const Tensor coordinates = u.mT().matmul(b).div_(where(kept, values, INFINITY).unsqueeze(-1));
  return {vh.mT().matmul(coordinates), kept.sum(-1), values};
}

}  // namespace

std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond,
                                                        std::optional<std::string_view> driver) {
  check_matrices(kOp, a);
  const bool vectors = holds_vectors(kOp, a, b);
  const Tensor sides = vectors ? b.unsqueeze(-1) : b;
  check_sides(kOp, a, sides);
  broadcast_sizes(kOp, batch_of(a), batch_of(sides));
  std::string name(driver.value_or("gelsy"));
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name != "gels" && name != "gelsy" && name != "gelsd" && name != "gelss")
    fail(kOp, "the driver must be gels, gelsy, gelsd or gelss, not '", name, "'");
  if (rcond && std::isnan(*rcond)) fail(kOp, "rcond is NaN");

  const auto [x, rank, values] = name == "gels"
                                     ? std::tuple(solve_by_qr(a, sides), a.new_empty({0}, kLong), a.new_empty({0}))
                                     : solve_by_svd(a, sides, rcond);
  const bool has_residuals =
      name != "gelsy" && a.size(-2) > a.size(-1) && (name == "gels" || (rank == a.size(-1)).all().item<bool>());
  return {vectors ? x.squeeze(-1) : x, has_residuals ? a.matmul(x).sub_(sides).square_().sum(-2) : a.new_empty({0}),
          rank, name == "gelsy" ? a.new_empty({0}) : values};
}

std::tuple<Tensor&, Tensor&, Tensor&, Tensor&> linalg_lstsq_out(Tensor& solution, Tensor& residuals, Tensor& rank,
                                                                Tensor& singular_values, const Tensor& a,
                                                                const Tensor& b, std::optional<double> rcond,
                                                                std::optional<std::string_view> driver) {
  const auto [x, squares, ranks, values] = linalg_lstsq(a, b, rcond, driver);
  deliver_all(kOp, {&solution, &residuals, &rank, &singular_values}, {x, squares, ranks, values});
  return {solution, residuals, rank, singular_values};
}

}  // namespace tensor
