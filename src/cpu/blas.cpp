#include <cstddef>

#include "src/cpu/backend.h"
#include "src/cpu/blas_threads.h"
#include "src/cpu/panels.h"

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

/// It depends on the shape alone, so results do not depend on the number of threads.
Panels choose_panels(const ProductCall& product) {
  constexpr double kLeastWork = 1 << 17;
  constexpr int64_t kEnoughTasks = 64;
  int64_t rows = product.m;
  int64_t columns = product.n;
  double work = product.work();
  // NOLINTNEXTLINE(bugprone-float-loop-counter): halving is exact.
  for (int64_t tasks = product.batch.numel(); tasks < kEnoughTasks && work >= 2 * kLeastWork; tasks *= 2, work /= 2) {
    // Each panel packs its own factors, which only a shortage of tasks justifies for a small one.
    const int64_t least_side = 4 * tasks < kEnoughTasks ? 32 : 256;
    int64_t& side = rows > columns ? rows : columns;
    if (side < 2 * least_side) break;
    side = round_up(ceil_div(side, 2), 16);
  }
  return {product, rows, columns};
}

template <class T, auto Gemm, auto Gemv>
void multiply(const GemmCall& call, char* const (&matrices)[kMaxOperands], const Panel& panel) {
  const ProductCall& product = call.product;
  const int strides[] = {part_stride(call.left), part_stride(call.right), part_stride(call.result), 1};
  const char* left_form = call.left.transposed ? "T" : "N";
  const T alpha = product.alpha.as<T>();
  for_each_blas_part(call, panel, [&](const BlasPart& part) {
    const T beta = part.depth == 0 ? product.beta.as<T>() : 1;
    const T* a = part.start<T>(product, matrices, ProductCall::kLeft);
    const T* b = part.start<T>(product, matrices, ProductCall::kRight);
    T* c = part.start<T>(product, matrices, ProductCall::kResult);
    if (part.n > 1) {
      return Gemm(left_form, call.right.transposed ? "T" : "N", &part.m, &part.n, &part.k, &alpha, a, &strides[0], b,
                  &strides[1], &beta, c, &strides[2], 1, 1);
    }
    // Some versions of gemv scale the old result even by 0, and so keep its NaNs.
    if (beta == 0) std::fill_n(c, part.m, 0);
    Gemv(left_form, call.left.transposed ? &part.k : &part.m, call.left.transposed ? &part.m : &part.k, &alpha, a,
         &strides[0], b, &strides[call.right.transposed ? 1 : 3], &beta, c, &strides[3], 1);
  });
}

}  // namespace

bool CpuBackend::gemm(const Site& /*site*/, const GemmCall& call) {
  // A BLAS's own threads share the packing of the factors, which repays waking them only at this size.
  constexpr int64_t kLargeSide = 2048;
  constexpr int64_t kWorkPerElement = 4;
  const ProductCall& product = call.product;
  if (product.batch.data[ProductCall::kAddend] != nullptr) return false;
  const bool large = std::min({product.m, product.n, product.k}) >= kLargeSide && !threads_are_pinned();
  const Panels panels = large ? Panels(product, product.m, product.n) : choose_panels(product);
  const auto kernel =
      product.dtype() == kFloat ? cpu::multiply<float, sgemm_, sgemv_> : cpu::multiply<double, dgemm_, dgemv_>;
  parallel_blas_for(panels.count(), panels.work() / kWorkPerElement, large, [&](int64_t first, int64_t last) {
    panels.for_each(first, last, [&](const auto& matrices, const Panel& panel) { kernel(call, matrices, panel); });
  });
  return true;
}

}  // namespace tensor::cpu
