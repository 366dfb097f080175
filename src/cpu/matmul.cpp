#include <cstddef>

#include "src/cpu/backend.h"

// Every BLAS has the Fortran interface, whatever its headers are called. The trailing lengths are those of the two
// one-character strings.
extern "C" {
void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*, const float*, const int*,
            const float*, const int*, const float*, float*, const int*, size_t, size_t);
void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*, const double*, const int*,
            const double*, const int*, const double*, double*, const int*, size_t, size_t);
}

namespace tensor::cpu {
namespace {

/// BLAS counts in int, so a larger product goes to it in parts.
constexpr int64_t kMaxCount = int64_t{1} << 30;

/// A matrix whose lines are too far apart for an int is passed one line at a time.
int64_t part_size(const BlasMatrix& matrix, bool rows) {
  return matrix.leading_stride > kMaxCount && rows == matrix.transposed ? 1 : kMaxCount;
}

template <class T>
T* element(const BlasMatrix& matrix, int64_t row, int64_t column) {
  return reinterpret_cast<T*>(matrix.data) +
         (matrix.transposed ? row * matrix.leading_stride + column : column * matrix.leading_stride + row);
}

int as_count(int64_t count, int64_t limit = kMaxCount) { return static_cast<int>(std::min(count, limit)); }

template <class T, class Gemm>
void multiply(const GemmCall& call, Gemm gemm) {
  const int64_t m_step = part_size(call.a, /*rows=*/true);
  const int64_t n_step = std::min(part_size(call.b, /*rows=*/false), part_size(call.c, /*rows=*/false));
  const int64_t k_step = std::min(part_size(call.a, /*rows=*/false), part_size(call.b, /*rows=*/true));
  const int strides[] = {as_count(call.a.leading_stride), as_count(call.b.leading_stride),
                         as_count(call.c.leading_stride)};
  const T one = 1;
  for (int64_t j = 0; j < call.n; j += n_step) {
    for (int64_t i = 0; i < call.m; i += m_step) {
      for (int64_t p = 0; p < call.k; p += k_step) {
        const int sizes[] = {as_count(call.m - i, m_step), as_count(call.n - j, n_step), as_count(call.k - p, k_step)};
        const T beta = p == 0 ? 0 : 1;
        gemm(call.a.transposed ? "T" : "N", call.b.transposed ? "T" : "N", &sizes[0], &sizes[1], &sizes[2], &one,
             element<T>(call.a, i, p), &strides[0], element<T>(call.b, p, j), &strides[1], &beta,
             element<T>(call.c, i, j), &strides[2], 1, 1);
      }
    }
  }
}

}  // namespace

void CpuBackend::gemm(const Site& /*site*/, const GemmCall& call) {
  if (call.dtype == kFloat) return multiply<float>(call, sgemm_);
  multiply<double>(call, dgemm_);
}

}  // namespace tensor::cpu
