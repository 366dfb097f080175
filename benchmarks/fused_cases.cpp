// libtorch has no fusion in C++, so it makes the calls one by one.

#include "benchmarks/harness.h"

#ifdef WITH_LIBTORCH
#define FUSED(...) __VA_ARGS__
#else
#define FUSED(...) at::fuse([&] { return __VA_ARGS__; })()
#endif

namespace bench {

void add_fused_cases() {
  BENCH_CASE("fused/chain_of_7_f32", 268, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 8192})),
             FUSED((sigmoid(a * b + 1) * a - b).abs().sqrt()));
  BENCH_CASE("fused/squared_distance_f32", 90, (randn(kF32, {8192, 8192}), randn(kF32, {8192})),
             FUSED((a - b).pow(2).sum(1)));

  BENCH_CASE("small/fused_chain_of_7", 0, (randn(kF32, {32, 32}), randn(kF32, {32, 32})),
             FUSED((sigmoid(a * b + 1) * a - b).abs().sqrt()));
  BENCH_CASE("small/fused_squared_distance", 0, (randn(kF32, {32, 32}), randn(kF32, {32})),
             FUSED((a - b).pow(2).sum(1)));

  BENCH_CASE("nearby/fused_swiglu_bf16", 0, (randn(kBF16, {8192, 8192}), randn(kBF16, {8192, 8192})),
             FUSED(silu(a) * b));
  BENCH_CASE("nearby/fused_holed_f16", 0, (holed(kF16, 8191, 8189), holed(kF16, 8191, 8189)),
             FUSED((a * b + 1).relu()));
  BENCH_CASE("nearby/fused_transposed_f32", 0, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 8192}).t()),
             FUSED((a * 2 + b).tanh()));
  BENCH_CASE("nearby/fused_normalise_image_u8", 0,
             (ints(kU8, 256, {64, 3, 768, 768}), randn(kF32, {3, 1, 1}), randn(kF32, {3, 1, 1})),
             FUSED(((a / 255 - b) * c).to(kF16)));
  BENCH_CASE("nearby/fused_two_results_f32", 0, (randn(kF32, {8192, 4096}), randn(kF32, {8192, 4096})),
             FUSED(std::tuple(a * b.cos(), a * b.sin())));
  BENCH_CASE("nearby/fused_dot_bf16", 0, (randn(kBF16, {8192, 8192}), randn(kBF16, {8192, 8192})),
             FUSED((a * b).sum()));
  BENCH_CASE("nearby/fused_distance_dim0_f32", 0, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 1})),
             FUSED((a - b).pow(2).sum(0)));
  BENCH_CASE("nearby/fused_distance_holed_f32", 0, (holed(kF32, 8191, 8189), randn(kF32, {8189})),
             FUSED((a - b).pow(2).sum(1)));
  BENCH_CASE("nearby/fused_distance_rows_of_3_f32", 0, (randn(kF32, {1 << 24, 3}), randn(kF32, {3})),
             FUSED((a - b).pow(2).sum(1)));
  BENCH_CASE("nearby/fused_sum_of_exp_f32", 0, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 1})),
             FUSED((a - b).exp().sum(1)));
  BENCH_CASE("nearby/fused_pair_distances_f32", 0, (randn(kF32, {2048, 1, 64}), randn(kF32, {512, 64})),
             FUSED((a - b).abs().sum(2)));
}

}  // namespace bench
