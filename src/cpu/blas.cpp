#include <cstddef>

#include "src/cpu/backend.h"
#include "src/cpu/blas_threads.h"

// Every BLAS has the Fortran interface, whatever its headers are called. The trailing lengths are those of the
// one-character strings.
extern "C" {
void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*, const float*, const int*,
            const float*, const int*, const float*, float*, const int*, size_t, size_t);
void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*, const double*, const int*,
            const double*, const int*, const double*, double*, const int*, size_t, size_t);
void sgemv_(const char*, const int*, const int*, const float*, const float*, const int*, const float*, const int*,
            const float*, float*, const int*, size_t);
void dgemv_(const char*, const int*, const int*, const double*, const double*, const int*, const double*, const int*,
            const double*, double*, const int*, size_t);
}

namespace tensor::cpu {
namespace {

/// BLAS counts in int, so a larger product goes to it in parts.
constexpr int64_t kMaxCount = int64_t{1} << 30;

/// A matrix whose lines are too far apart for an int is passed one line at a time.
int64_t part_size(const BlasMatrix& matrix, bool rows) {
  return matrix.leading_stride > kMaxCount && rows == matrix.transposed ? 1 : kMaxCount;
}

int as_count(int64_t count, int64_t limit = kMaxCount) { return static_cast<int>(std::min(count, limit)); }

/// The part of a result that one thread computes at a time.
struct Panel {
  int64_t rows;
  int64_t columns;
};

/// It depends on the shape alone, so results do not depend on the number of threads.
Panel choose_panel(const ProductCall& product) {
  constexpr double kLeastWork = 1 << 17;
  constexpr int64_t kEnoughTasks = 64;
  Panel panel{product.m, product.n};
  double work = product.work();
  for (int64_t tasks = product.batch.numel(); tasks < kEnoughTasks && work >= 2 * kLeastWork; tasks *= 2, work /= 2) {
    // Each panel packs its own factors, which only a shortage of tasks justifies for a small one.
    const int64_t least_side = 4 * tasks < kEnoughTasks ? 32 : 256;
    int64_t& side = panel.rows > panel.columns ? panel.rows : panel.columns;
    if (side < 2 * least_side) break;
    side = round_up(ceil_div(side, 2), 16);
  }
  return panel;
}

template <class T, auto Gemm, auto Gemv>
void multiply(const GemmCall& call, char* const (&matrices)[kMaxOperands], int64_t top, int64_t left, Panel panel) {
  const ProductCall& product = call.product;
  const int64_t m_step = part_size(call.left, /*rows=*/true);
  const int64_t n_step = std::min(part_size(call.right, /*rows=*/false), part_size(call.result, /*rows=*/false));
  const int64_t k_step = std::min(part_size(call.left, /*rows=*/false), part_size(call.right, /*rows=*/true));
  const int strides[] = {as_count(call.left.leading_stride), as_count(call.right.leading_stride),
                         as_count(call.result.leading_stride), 1};
  const char* left_form = call.left.transposed ? "T" : "N";
  const T alpha = product.alpha.as<T>();
  const int64_t bottom = std::min(top + panel.rows, product.m);
  const int64_t right = std::min(left + panel.columns, product.n);
  for (int64_t j = left; j < right; j += n_step) {
    for (int64_t i = top; i < bottom; i += m_step) {
      for (int64_t p = 0; p < product.k; p += k_step) {
        const int m = as_count(bottom - i, m_step);
        const int n = as_count(right - j, n_step);
        const int k = as_count(product.k - p, k_step);
        const T beta = p == 0 ? product.beta.as<T>() : 1;
        const T* a = product.at<T>(matrices, ProductCall::kLeft, i, p);
        const T* b = product.at<T>(matrices, ProductCall::kRight, p, j);
        T* c = product.at<T>(matrices, ProductCall::kResult, i, j);
        if (n > 1) {
          Gemm(left_form, call.right.transposed ? "T" : "N", &m, &n, &k, &alpha, a, &strides[0], b, &strides[1], &beta,
               c, &strides[2], 1, 1);
          continue;
        }
        // Some versions of gemv scale the old result even by 0, and so keep its NaNs.
        if (beta == 0) std::fill_n(c, m, 0);
        Gemv(left_form, call.left.transposed ? &k : &m, call.left.transposed ? &m : &k, &alpha, a, &strides[0], b,
             &strides[call.right.transposed ? 1 : 3], &beta, c, &strides[3], 1);
      }
    }
  }
}

}  // namespace

bool CpuBackend::gemm(const Site& /*site*/, const GemmCall& call) {
  // A BLAS's own threads share the packing of the factors, which repays waking them only at this size.
  constexpr int64_t kLargeSide = 2048;
  constexpr double kWorkPerElement = 4;
  const ProductCall& product = call.product;
  if (product.batch.data[ProductCall::kAddend] != nullptr) return false;
  const bool large = std::min({product.m, product.n, product.k}) >= kLargeSide && !threads_are_pinned();
  const Panel panel = large ? Panel{product.m, product.n} : choose_panel(product);
  const int64_t down = ceil_div(product.m, panel.rows);
  const int64_t panels = down * ceil_div(product.n, panel.columns);
  const int64_t count = product.batch.numel();
  const auto elements =
      static_cast<int64_t>(std::min(product.work() * static_cast<double>(count) / kWorkPerElement, 0x1p62));
  parallel_blas_for(count * panels, elements, large, [&](int64_t first, int64_t last) {
    Cursor cursor(product.batch, first / panels);
    for (int64_t number = first % panels; first < last; ++first) {
      char* const matrices[] = {cursor.address(0), cursor.address(1), cursor.address(2), nullptr};
      (product.dtype() == kFloat ? cpu::multiply<float, sgemm_, sgemv_>
                                 : cpu::multiply<double, dgemm_, dgemv_>)(call, matrices, number % down * panel.rows,
                                                                          number / down * panel.columns, panel);
      if (++number < panels) continue;
      number = 0;
      cursor.advance();
    }
  });
  return true;
}

}  // namespace tensor::cpu
