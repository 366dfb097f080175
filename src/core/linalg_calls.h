#pragma once

#include "kernels/math/fault.h"
#include "kernels/math/linalg/method.h"
#include "tensor/dtype.h"

namespace tensor {

struct Site;

/// Matrices with any strides, in bytes. They have no address if they are absent or not wanted.
struct MatrixBatch {
  char* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t matrix_step = 0;
  int64_t row_step = 0;
  int64_t column_step = 0;
};

/// A batch for the library's own kernels. Each result is the top left corner of its slot.
struct FactorCall : math::MethodShape {
  ScalarType dtype;
  int64_t count;
  MatrixBatch inputs[math::kInputSlots] = {};
  MatrixBatch results[math::kSlots] = {};
};

/// Matrices that follow one another, each column by column with no gaps.
struct DenseBatch {
  int64_t element_bytes() const { return static_cast<int64_t>(elementSize(dtype)); }
  int64_t matrix_bytes() const { return rows * columns * element_bytes(); }
  int64_t order() const { return std::min(rows, columns); }
  template <class T = void>
  T* matrix(int64_t place) const {
    return data == nullptr ? nullptr : reinterpret_cast<T*>(data + place * matrix_bytes());
  }

  char* data;
  ScalarType dtype;
  int64_t count;
  int64_t rows;
  int64_t columns;
};

/// What the callers of a device's LAPACK routines have to work around.
struct SolverFlaws {
  /// Its `eigh` squares a column without scaling it, and returns wrong vectors with no error if the squares underflow.
  /// Columns get that small in graded matrices, and in those with equal rows, where rounding errors cancel exactly.
  /// The vectors of clustered values may also be a million roundings from orthogonal.
  bool eigh_is_fragile = false;
  /// Its `svd` of float32 takes several times as long as `eigh` of float64 and `qr` together.
  bool svd_is_slow = false;
};

/// A device's factorisations. A failure is a fault that names the place of its matrix.
class Solvers {
 public:
  /// Whether `factorise` takes the call, and is the better way.
  virtual bool has_kernel(const FactorCall& call) const = 0;
  virtual void factorise(const Site& site, const FactorCall& call) = 0;
  /// A positive status is a fault of that kind.
  virtual void check(const Site& site, const int32_t* statuses, int64_t count, math::FaultKind kind) = 0;

  // The rest are LAPACK's or cuSOLVER's. They overwrite `a`, and want finite elements if they iterate.

  virtual SolverFlaws flaws() const = 0;
  /// The pivots are int32, and only a GPU can do without them. A zero pivot is a fault of kind `singular`.
  virtual void lu(const Site& site, const DenseBatch& a, const DenseBatch& pivots, math::FaultKind singular) = 0;
  /// The solutions replace `b`.
  virtual void solve(const Site& site, const DenseBatch& a, const DenseBatch& b) = 0;
  /// The same with one triangle of `a`, or the transpose of that. It leaves `a` alone.
  virtual void solve_triangular(const Site& site, const DenseBatch& a, const math::MethodOptions& triangle,
                                bool transposed, const DenseBatch& b) = 0;
  /// In the lower triangle.
  virtual void cholesky(const Site& site, const DenseBatch& a) = 0;
  /// Leaves R, and the reflections below it.
  virtual void qr(const Site& site, const DenseBatch& a, const DenseBatch& taus) = 0;
  /// Replaces reflections with Q.
  virtual void form_q(const Site& site, const DenseBatch& q, const DenseBatch& taus) = 0;
  /// From the lower triangle. Any vectors replace `a`.
  virtual void eigh(const Site& site, const DenseBatch& a, const DenseBatch& values, bool vectors) = 0;
  /// Of matrices that are not wide. `u` and `vh` may both have no address.
  virtual void svd(const Site& site, const DenseBatch& a, const DenseBatch& values, const DenseBatch& u,
                   const DenseBatch& vh) = 0;
  /// As Method::kEig. `vectors` may have no address.
  virtual void eig(const Site& site, const DenseBatch& a, const DenseBatch& values, const DenseBatch& vectors) = 0;

 protected:
  ~Solvers() = default;
};

}  // namespace tensor

/// What a back end's class declares.
#define TENSOR_OVERRIDE_SOLVERS                                                                                        \
  bool has_kernel(const FactorCall& call) const override;                                                              \
  void factorise(const Site& site, const FactorCall& call) override;                                                   \
  void check(const Site& site, const int32_t* statuses, int64_t count, math::FaultKind kind) override;                 \
  SolverFlaws flaws() const override;                                                                                  \
  void lu(const Site& site, const DenseBatch& a, const DenseBatch& pivots, math::FaultKind singular) override;         \
  void solve(const Site& site, const DenseBatch& a, const DenseBatch& b) override;                                     \
  void solve_triangular(const Site& site, const DenseBatch& a, const math::MethodOptions& triangle, bool transposed,   \
                        const DenseBatch& b) override;                                                                 \
  void cholesky(const Site& site, const DenseBatch& a) override;                                                       \
  void qr(const Site& site, const DenseBatch& a, const DenseBatch& taus) override;                                     \
  void form_q(const Site& site, const DenseBatch& q, const DenseBatch& taus) override;                                 \
  void eigh(const Site& site, const DenseBatch& a, const DenseBatch& values, bool vectors) override;                   \
  void svd(const Site& site, const DenseBatch& a, const DenseBatch& values, const DenseBatch& u, const DenseBatch& vh) \
      override;                                                                                                        \
  void eig(const Site& site, const DenseBatch& a, const DenseBatch& values, const DenseBatch& vectors) override
