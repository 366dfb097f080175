#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "tensor/tensor_base.h"

// Factorisations of float32 or float64 matrices in the last two dimensions. The others are a batch, and broadcast.
// Fresh matrices are stored column by column. A singular or indefinite matrix is an error that names its place in the
// batch, and so is one that is not finite, for the eigenvalues and singular values.
namespace tensor {

/// The inverse.
TENSOR_API Tensor linalg_inv(const Tensor& a);
TENSOR_API Tensor& linalg_inv_out(Tensor& out, const Tensor& a);
/// Another name for `linalg_inv`.
TENSOR_API Tensor inverse(const Tensor& a);
TENSOR_API Tensor& inverse_out(Tensor& out, const Tensor& a);

/// The x of a x = b, or of x a = b if not `left`. `b` holds vectors if it has one dimension, or a's sizes but the last.
TENSOR_API Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left = true);
TENSOR_API Tensor& linalg_solve_out(Tensor& out, const Tensor& a, const Tensor& b, bool left = true);

/// The same for matrices `b` and one triangle of `a`, whose diagonal is taken as ones if `unitriangular`.
TENSOR_API Tensor linalg_solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                                          bool unitriangular = false);
TENSOR_API Tensor& linalg_solve_triangular_out(Tensor& out, const Tensor& a, const Tensor& b, bool upper,
                                               bool left = true, bool unitriangular = false);

/// L, without its diagonal of ones, and U in one matrix; and the int32 row, counted from 1, that each row was exchanged
/// with in turn.
TENSOR_API std::tuple<Tensor, Tensor> linalg_lu_factor(const Tensor& a, bool pivot = true);
TENSOR_API std::tuple<Tensor&, Tensor&> linalg_lu_factor_out(Tensor& lu, Tensor& pivots, const Tensor& a,
                                                             bool pivot = true);

/// The determinant, which is 0 for a singular matrix.
TENSOR_API Tensor linalg_det(const Tensor& a);
TENSOR_API Tensor& linalg_det_out(Tensor& out, const Tensor& a);
/// Another name for `linalg_det`.
TENSOR_API Tensor det(const Tensor& a);

/// The shortest x that minimises |a x - b|, the squared residuals, the int64 rank and the singular values. Those of up
/// to `rcond` times the greatest count as 0; the usual `rcond` is epsilon times the longer side.
/// With the usual driver, "gelsy", the second and last results are empty. "gelsd" and "gelss" give all, but residuals
/// only if every matrix is tall and has full rank, which waits for a GPU. "gels" is faster, assumes full rank, and
/// gives the solution and a tall matrix's residuals.
TENSOR_API std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_lstsq(const Tensor& a, const Tensor& b,
                                                                   std::optional<double> rcond = {},
                                                                   std::optional<std::string_view> driver = {});
TENSOR_API std::tuple<Tensor&, Tensor&, Tensor&, Tensor&> linalg_lstsq_out(Tensor& solution, Tensor& residuals,
                                                                           Tensor& rank, Tensor& singular_values,
                                                                           const Tensor& a, const Tensor& b,
                                                                           std::optional<double> rcond = {},
                                                                           std::optional<std::string_view> driver = {});

/// The L of a = L L', from a's lower triangle; or if `upper`, its transpose from the upper.
TENSOR_API Tensor linalg_cholesky(const Tensor& a, bool upper = false);
TENSOR_API Tensor& linalg_cholesky_out(Tensor& out, const Tensor& a, bool upper = false);
/// The x of a x = b, given that factor of a.
TENSOR_API Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);
TENSOR_API Tensor& cholesky_solve_out(Tensor& out, const Tensor& b, const Tensor& factor, bool upper = false);
/// The inverse of a, given that factor.
TENSOR_API Tensor cholesky_inverse(const Tensor& factor, bool upper = false);
TENSOR_API Tensor& cholesky_inverse_out(Tensor& out, const Tensor& factor, bool upper = false);

/// Q and R. Q is square in the mode "complete", has no more columns than `a` in "reduced", and is empty in "r".
TENSOR_API std::tuple<Tensor, Tensor> linalg_qr(const Tensor& a, std::string_view mode = "reduced");
TENSOR_API std::tuple<Tensor&, Tensor&> linalg_qr_out(Tensor& q, Tensor& r, const Tensor& a,
                                                      std::string_view mode = "reduced");

/// The rising eigenvalues of a symmetric matrix, given by its "L" or "U" triangle, and a column of length 1 for each,
/// whose largest element is positive.
TENSOR_API std::tuple<Tensor, Tensor> linalg_eigh(const Tensor& a, std::string_view triangle = "L");
TENSOR_API std::tuple<Tensor&, Tensor&> linalg_eigh_out(Tensor& values, Tensor& vectors, const Tensor& a,
                                                        std::string_view triangle = "L");
/// Those values alone.
TENSOR_API Tensor linalg_eigvalsh(const Tensor& a, std::string_view triangle = "L");
TENSOR_API Tensor& linalg_eigvalsh_out(Tensor& out, const Tensor& a, std::string_view triangle = "L");

/// U, the falling singular values, and V transposed. The largest element of each column of V is positive, or of U if
/// the matrix is wide. A driver of ATen's is accepted and changes nothing.
TENSOR_API std::tuple<Tensor, Tensor, Tensor> linalg_svd(const Tensor& a, bool full_matrices = true,
                                                         std::optional<std::string_view> driver = {});
TENSOR_API std::tuple<Tensor&, Tensor&, Tensor&> linalg_svd_out(Tensor& u, Tensor& values, Tensor& vh, const Tensor& a,
                                                                bool full_matrices = true,
                                                                std::optional<std::string_view> driver = {});
/// Those values alone.
TENSOR_API Tensor linalg_svdvals(const Tensor& a, std::optional<std::string_view> driver = {});
TENSOR_API Tensor& linalg_svdvals_out(Tensor& out, const Tensor& a, std::optional<std::string_view> driver = {});

/// The eigenvalues of any square matrix, (n, 2), and its right eigenvectors as the columns of (n, n, 2), which is empty
/// without `eigenvectors`. Both are contiguous, and end in a real and an imaginary part. The real parts of the values
/// rise, and of a conjugate pair the positive one is first. A vector has length 1, and its largest element is positive.
TENSOR_API std::tuple<Tensor, Tensor> eig(const Tensor& a, bool eigenvectors = true);
TENSOR_API std::tuple<Tensor&, Tensor&> eig_out(Tensor& values, Tensor& vectors, const Tensor& a,
                                                bool eigenvectors = true);

namespace detail {

template <class Self>
class LinalgMethods : public Methods<Self, LinalgMethods<Self>> {
  TENSOR_METHODS_OF(LinalgMethods)
  Self inverse() const { TENSOR_FORWARD(inverse, self()); }
  Self det() const { TENSOR_FORWARD(det, self()); }
  Self cholesky_solve(const Self& factor, bool upper = false) const {
    TENSOR_FORWARD(cholesky_solve, self(), factor, upper);
  }
  Self cholesky_inverse(bool upper = false) const { TENSOR_FORWARD(cholesky_inverse, self(), upper); }
  std::tuple<Self, Self> eig(bool eigenvectors = true) const { TENSOR_FORWARD(eig, self(), eigenvectors); }
};

}  // namespace detail
}  // namespace tensor
