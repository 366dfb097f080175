#include "benchmarks/harness.h"

namespace bench {
namespace {

/// Positive definite, and well conditioned.
Tensor spd(at::ScalarType dtype, int64_t count, int64_t side) {
  const Tensor a = randn(dtype, {count, side, side});
  return a.bmm(a.mT()) + at::eye(side, a.options()) * side;
}

void add_targets() {
  BENCH_CASE("linalg/inv_4x4_f32", 30, (spd(kF32, 1 << 18, 4)), at::linalg_inv(a));
  BENCH_CASE("linalg/cholesky_8x8_f32", 35, (spd(kF32, 1 << 16, 8)), at::linalg_cholesky(a));
  BENCH_CASE("linalg/eigh_3x3_f32", 25, (spd(kF32, 1 << 14, 3)), at::linalg_eigh(a));
  BENCH_CASE("linalg/svd_3x3_f32", 30, (randn(kF32, {1 << 14, 3, 3})), at::linalg_svd(a));
  BENCH_CASE("linalg/qr_16x16_f32", 40, (randn(kF32, {1024, 16, 16})), at::linalg_qr(a));
  BENCH_CASE("linalg/solve_4096_f64", 23397, (randn(kF64, {4096, 4096}), randn(kF64, {4096, 16})),
             at::linalg_solve(a, b));
}

/// Each factorisation of one batch.
void add_batch(int64_t count, int64_t side, at::ScalarType dtype) {
  const auto add = [=](const std::string& name, auto call) {
    add_case(
        "nearby/linalg_" + name + "_" + std::to_string(side) + "_x" + std::to_string(count) +
            (dtype == kF32 ? "_f32" : "_f64"),
        0, [=] { return Tensors{spd(dtype, count, side), randn(dtype, {count, side, 1})}; },
        [=](const Tensors& x) { return call(x[0], x[1]); });
  };
  add("inv", [](const Tensor& a, const Tensor& /*b*/) { return at::linalg_inv(a); });
  add("solve", [](const Tensor& a, const Tensor& b) { return at::linalg_solve(a, b); });
  add("cholesky", [](const Tensor& a, const Tensor& /*b*/) { return at::linalg_cholesky(a); });
  add("qr", [](const Tensor& a, const Tensor& /*b*/) { return at::linalg_qr(a); });
  add("eigh", [](const Tensor& a, const Tensor& /*b*/) { return at::linalg_eigh(a); });
  add("svd", [](const Tensor& a, const Tensor& /*b*/) { return at::linalg_svd(a); });
}

}  // namespace

void add_linalg_cases() {
  add_targets();
  add_batch(8192, 6, kF64);
  add_batch(2048, 12, kF32);
  add_batch(2048, 32, kF32);
  add_batch(256, 64, kF32);
  add_batch(16, 128, kF32);
  add_batch(1, 4, kF32);
  add_batch(1, 48, kF32);
  add_batch(1, 1024, kF32);
}

}  // namespace bench
