#include "benchmarks/harness.h"

namespace bench {
namespace {

/// In libtorch, the same steps with no more sorting than each needs. A `top_k` of 0 and a `top_p` of 1 are left out.
Tensor sample(const Tensor& logits, double temperature, int64_t top_k, double top_p) {
#ifdef WITH_LIBTORCH
  if (top_k == 0 && top_p == 1) return at::multinomial(at::softmax(logits / temperature, -1, kF32), 1);
  const auto [sorted, order] = top_k > 0 ? logits.topk(top_k) : logits.sort(-1, true);
  Tensor chances = at::softmax(sorted / temperature, -1, kF32);
  if (top_p < 1) chances.masked_fill_(chances.cumsum(-1) - chances >= top_p, 0);
  return order.gather(-1, at::multinomial(chances, 1));
#else
  return at::sample_logits(logits, temperature, top_k, top_p);
#endif
}

void add_random() {
  BENCH_CASE("random/uniform_f32", 85, (randn(kF32, {8192, 8192})), a.uniform_());
  BENCH_CASE("random/normal_f32", 100, (randn(kF32, {8192, 8192})), a.normal_());
  BENCH_CASE("random/normal_f16", 90, (randn(kF16, {8192, 8192})), a.normal_());
  BENCH_CASE("random/normal_tensor_mean_std_f32", 275, (randn(kF32, {8192, 8192}), rand(kF32, {8192, 8192})),
             at::normal(a, b));
  BENCH_CASE("random/bernoulli_u8", 250, (ints(kU8, 2, {16384, 16384})), a.bernoulli_(0.3));
  BENCH_CASE("random/randperm", 750, (ints(kI64, 2, {1})), at::randperm(1 << 24, a.options()));
}

void add_multinomial() {
  BENCH_CASE("multinomial/one_of_131072_x64", 22, (rand(kF32, {64, 131072})), at::multinomial(a, 1));
  BENCH_CASE("multinomial/one_of_131072_x1", 12, (rand(kF32, {1, 131072})), at::multinomial(a, 1));
  BENCH_CASE("multinomial/replace_1m_of_1m", 80, (rand(kF32, {1 << 20})), at::multinomial(a, 1 << 20, true));
  BENCH_CASE("multinomial/replace_128_of_8192", 160, (rand(kF32, {8192, 8192})), at::multinomial(a, 128, true));
  BENCH_CASE("multinomial/distinct_16_of_8192", 260, (rand(kF32, {8192, 8192})), at::multinomial(a, 16));
  BENCH_CASE("multinomial/distinct_all_of_1000", 400, (rand(kF32, {16384, 1000})), at::multinomial(a, 1000));
  BENCH_CASE("small/multinomial", 6, (rand(kF32, {32, 32})), at::multinomial(a, 1));
}

void add_tokens() {
  BENCH_CASE("tokens/top_k_top_p_x1", 0, (randn(kF32, {1, 131072}) * 3), sample(a, 0.8, 50, 0.9));
  BENCH_CASE("tokens/top_k_top_p_x64", 0, (randn(kF32, {64, 131072}) * 3), sample(a, 0.8, 50, 0.9));
  BENCH_CASE("tokens/top_p_x1", 0, (randn(kF32, {1, 131072}) * 3), sample(a, 0.8, 0, 0.9));
  BENCH_CASE("tokens/top_p_x64", 0, (randn(kF32, {64, 131072}) * 3), sample(a, 0.8, 0, 0.9));
  BENCH_CASE("tokens/temperature_x1", 0, (randn(kF32, {1, 131072}) * 3), sample(a, 0.8, 0, 1));
  BENCH_CASE("tokens/temperature_x64", 0, (randn(kF32, {64, 131072}) * 3), sample(a, 0.8, 0, 1));
  BENCH_CASE("tokens/top_k_top_p_bf16_x64", 0, (randn(kBF16, {64, 131072}) * 3), sample(a, 0.8, 50, 0.9));
  BENCH_CASE("tokens/flat_top_p_bf16_x64", 0, (randn(kBF16, {64, 131072})), sample(a, 1, 0, 0.9));
}

void add_nearby() {
  BENCH_CASE("nearby/random_uniform_bf16", 0, (randn(kBF16, {8192, 8192})), a.uniform_());
  BENCH_CASE("nearby/random_normal_f64", 0, (randn(kF64, {8192, 4096})), a.normal_());
  BENCH_CASE("nearby/random_normal_transposed_f32", 0, (randn(kF32, {8192, 8192}).t()), a.normal_());
  BENCH_CASE("nearby/random_normal_holed_f16", 0, (holed(kF16, 8191, 8189)), a.normal_());
  BENCH_CASE("nearby/random_normal_row_std_bf16", 0, (randn(kBF16, {8192, 8192}), rand(kBF16, {8192, 1})),
             at::normal(a, b));
  BENCH_CASE("nearby/random_exponential_f32", 0, (randn(kF32, {8192, 8192})), a.exponential_());
  BENCH_CASE("nearby/random_bernoulli_tensor_f32", 0, (rand(kF32, {8192, 4096})), a.bernoulli());
  BENCH_CASE("nearby/random_integers_i32", 0, (ints(kI32, 2, {8192, 8192})), a.random_(1000));
  BENCH_CASE("nearby/random_randperm_1000", 0, (ints(kI64, 2, {1})), at::randperm(1000, a.options()));
  BENCH_CASE("nearby/multinomial_one_of_50257_x256_f16", 0, (rand(kF16, {256, 50257})), at::multinomial(a, 1));
  BENCH_CASE("nearby/multinomial_one_of_6_x4m", 0, (rand(kF32, {1 << 22, 6})), at::multinomial(a, 1));
  BENCH_CASE("nearby/multinomial_distinct_8_of_50257_x256_f16", 0, (rand(kF16, {256, 50257})), at::multinomial(a, 8));
  BENCH_CASE("nearby/multinomial_distinct_8_of_131072_x1", 0, (rand(kF32, {1, 131072})), at::multinomial(a, 8));
  BENCH_CASE("nearby/multinomial_distinct_4_of_520_x16384", 0, (rand(kF32, {16384, 520})), at::multinomial(a, 4));
  BENCH_CASE("nearby/multinomial_distinct_4096_of_1m", 0, (rand(kF32, {1 << 20})), at::multinomial(a, 4096));
  BENCH_CASE("nearby/tokens_equal_x64", 0, (randn(kF32, {64, 131072}) * 0), sample(a, 1, 0, 0.9));
  BENCH_CASE("nearby/tokens_of_32000_x1024", 0, (randn(kF16, {1024, 32000}) * 3), sample(a, 0.8, 40, 0.95));
}

}  // namespace

void add_random_cases() {
  add_random();
  add_multinomial();
  add_tokens();
  add_nearby();
}

}  // namespace bench
