// Usage: tensor_bench cpu|cuda [Google Benchmark's options]

#include <iostream>

#include "benchmarks/harness.h"

namespace bench {
namespace {

constexpr auto kU8 = at::kByte;
constexpr auto kI8 = at::kChar;
constexpr auto kI32 = at::kInt;
constexpr auto kI64 = at::kLong;
constexpr auto kF16 = at::kHalf;
constexpr auto kBF16 = at::kBFloat16;
constexpr auto kF32 = at::kFloat;
constexpr auto kF64 = at::kDouble;

void add_elementwise() {
  BENCH_CASE("elementwise/add_f32", 267, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 8192})), a + b);
  BENCH_CASE("elementwise/add_bf16", 135, (randn(kBF16, {8192, 8192}), randn(kBF16, {8192, 8192})), a + b);
  BENCH_CASE("elementwise/add_i8", 265, (ints(kI8, 100, {16384, 16384}), ints(kI8, 100, {16384, 16384})), a + b);
  BENCH_CASE("elementwise/add_transposed_f32", 275, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 8192}).t()), a + b);
  BENCH_CASE("elementwise/add_holed_f16", 141, (holed(kF16, 8191, 8189), holed(kF16, 8191, 8189)), a + b);
  BENCH_CASE("elementwise/add_row_broadcast_bf16", 92, (randn(kBF16, {8192, 8192}), randn(kBF16, {8192})), a + b);
  BENCH_CASE("elementwise/mul_column_broadcast_f32", 182, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 1})), a * b);
  BENCH_CASE("elementwise/add_mixed_f16_f32", 226, (randn(kF16, {8192, 8192}), randn(kF32, {8192, 8192})), a + b);
  BENCH_CASE("elementwise/fmod_f32", 267, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 8192})), fmod(a, b));
  BENCH_CASE("elementwise/fmod_scalar_f16", 93, (randn(kF16, {8192, 8192})), fmod(a, 0.37));
  BENCH_CASE("elementwise/sigmoid_f16", 92, (randn(kF16, {8192, 8192})), sigmoid(a));
  BENCH_CASE("elementwise/where_bf16", 156,
             (mask(0.5, {8192, 8192}), randn(kBF16, {8192, 8192}), randn(kBF16, {8192, 8192})), where(a, b, c));
}

void add_copy() {
  BENCH_CASE("copy/transpose_f32", 188, (randn(kF32, {8192, 8192}).t()), a.contiguous());
  BENCH_CASE("copy/transpose_f16", 96, (randn(kF16, {8192, 8192}).t()), a.contiguous());
  BENCH_CASE("copy/transpose_u8", 200, (ints(kU8, 256, {16384, 16384}).t()), a.contiguous());
  BENCH_CASE("copy/nchw_to_nhwc_f16", 93, (randn(kF16, {64, 64, 128, 128}).permute({0, 2, 3, 1})), a.contiguous());
  BENCH_CASE("copy/nhwc_to_nchw_u8", 160, (ints(kU8, 256, {32, 1080, 1920, 3}).permute({0, 3, 1, 2})), a.contiguous());
  BENCH_CASE("copy/permute_5d_f32", 260, (randn(kF32, {31, 37, 41, 33, 43}).permute({4, 2, 0, 3, 1})), a.contiguous());
  BENCH_CASE("copy/cast_f32_to_bf16", 135, (randn(kF32, {8192, 8192})), a.to(kBF16));
}

void add_reduce() {
  BENCH_CASE("reduce/sum_all_f32", 92, (randn(kF32, {8192, 8192})), a.sum());
  BENCH_CASE("reduce/sum_dim0_f32", 93, (randn(kF32, {8192, 8192})), a.sum(0));
  BENCH_CASE("reduce/sum_dim1_bf16", 88, (randn(kBF16, {16384, 8192})), a.sum(1));
  BENCH_CASE("reduce/sum_short_rows_f32", 97, (randn(kF32, {1 << 22, 16})), a.sum(1));
  BENCH_CASE("reduce/sum_holed_f32", 97, (holed(kF32, 8191, 8189)), a.sum());
  BENCH_CASE("reduce/argmax_dim1_bf16", 100, (randn(kBF16, {1024, 131072})), a.argmax(1));
  BENCH_CASE("reduce/var_dim0_f32", 98, (randn(kF32, {8192, 8192})), a.var(0));
  BENCH_CASE("reduce/max_middle_f16", 105, (randn(kF16, {512, 512, 512})), a.max(1));
}

void add_scan() {
  BENCH_CASE("scan/cumsum_1d_f32", 230, (randn(kF32, {1 << 26})), a.cumsum(0));
  BENCH_CASE("scan/cumsum_dim1_f32", 195, (randn(kF32, {8192, 8192})), a.cumsum(1));
  BENCH_CASE("scan/cumsum_dim0_f32", 250, (randn(kF32, {8192, 8192})), a.cumsum(0));
  BENCH_CASE("scan/cumsum_long_rows_f32", 230, (randn(kF32, {64, 1 << 20})), a.cumsum(1));
  BENCH_CASE("scan/cumsum_tall_f32", 280, (randn(kF32, {1 << 18, 256})), a.cumsum(0));
}

void add_index() {
  BENCH_CASE("index/index_select_rows_f32", 190, (randn(kF32, {1 << 20, 128}), ints(kI64, 1 << 20, {1 << 19})),
             a.index_select(0, b));
  BENCH_CASE("index/index_select_columns_f32", 220, (randn(kF32, {8192, 8192}), ints(kI64, 8192, {8192})),
             a.index_select(1, b));
  BENCH_CASE("index/gather_dim1_f32", 400, (randn(kF32, {8192, 8192}), ints(kI64, 8192, {8192, 8192})), a.gather(1, b));
  BENCH_CASE("index/scatter_dim1_f32", 480, (randn(kF32, {8192, 8192}), perms(8192, 8192), randn(kF32, {8192, 8192})),
             a.scatter_(1, b, c));
  BENCH_CASE("index/scatter_add_1024_bins_f32", 200,
             (randn(kF32, {1024}), ints(kI64, 1024, {1 << 25}), randn(kF32, {1 << 25})), a.scatter_add_(0, b, c));
  BENCH_CASE("index/index_add_rows_f32", 200,
             (randn(kF32, {65536, 128}), ints(kI64, 65536, {1 << 19}), randn(kF32, {1 << 19, 128})),
             a.index_add_(0, b, c));
  BENCH_CASE("index/index_add_rows_bf16", 220,
             (randn(kBF16, {65536, 128}), ints(kI64, 65536, {1 << 20}), randn(kBF16, {1 << 20, 128})),
             a.index_add_(0, b, c));
  BENCH_CASE("index/masked_select_f32", 210, (randn(kF32, {8192, 8192}), mask(0.5, {8192, 8192})), a.masked_select(b));
  BENCH_CASE("index/masked_scatter_f32", 320,
             (randn(kF32, {8192, 8192}), mask(0.5, {8192, 8192}), randn(kF32, {8192, 8192})), a.masked_scatter_(b, c));
  BENCH_CASE("index/nonzero_2d", 110, (mask(0.1, {8192, 8192})), a.nonzero());
}

void add_sort() {
  BENCH_CASE("sort/sort_1d_f32", 1300, (rand(kF32, {1 << 25})), a.sort());
  BENCH_CASE("sort/sort_1d_i64", 1900, (ints(kI64, 1 << 30, {1 << 25})), a.sort());
  BENCH_CASE("sort/sort_5000_dim1_f32", 400, (rand(kF32, {5000, 5000})), a.sort(1));
  BENCH_CASE("sort/sort_5000_dim0_f32", 620, (rand(kF32, {5000, 5000})), a.sort(0));
  BENCH_CASE("sort/sort_rows_of_32_f32", 250, (rand(kF32, {1 << 20, 32})), a.sort(1));
  BENCH_CASE("sort/sort_rows_of_300_f32", 320, (rand(kF32, {65536, 300})), a.sort(1));
  BENCH_CASE("sort/sort_vocabulary_bf16", 200, (randn(kBF16, {64, 131072})), a.sort(1));
}

void add_select() {
  BENCH_CASE("select/topk_50_of_131072_x64_f32", 32, (randn(kF32, {64, 131072})), a.topk(50));
  BENCH_CASE("select/topk_50_of_131072_x1_f32", 18, (randn(kF32, {1, 131072})), a.topk(50));
  BENCH_CASE("select/topk_100_of_1d_f32", 140, (randn(kF32, {1 << 26})), a.topk(100));
  BENCH_CASE("select/topk_8_of_64_bf16", 200, (randn(kBF16, {1 << 20, 64})), a.topk(8));
  BENCH_CASE("select/topk_32_of_8192_f32", 140, (randn(kF32, {8192, 8192})), a.topk(32));
  BENCH_CASE("select/topk_2048_of_32768_f32", 200, (randn(kF32, {1024, 32768})), a.topk(2048));
  BENCH_CASE("select/median_dim1_f32", 250, (randn(kF32, {8192, 8192})), a.median(1));
  BENCH_CASE("select/median_all_f32", 250, (randn(kF32, {1 << 26})), a.median());
}

void add_mode() {
  BENCH_CASE("mode/mode_rows_of_100_f32", 300, (ints(kF32, 10, {1 << 18, 100})), a.mode(1));
  BENCH_CASE("mode/mode_rows_of_1024_i32", 400, (ints(kI32, 1000, {32768, 1024})), a.mode(1));
  BENCH_CASE("mode/mode_rows_of_16384_i32", 100, (ints(kI32, 100, {256, 16384})), a.mode(1));
  BENCH_CASE("mode/mode_dim0_i64", 150, (ints(kI64, 20, {15, 1 << 20})), a.mode(0));
  BENCH_CASE("mode/mode_1d_f32", 500, (ints(kF32, 1 << 20, {1 << 24})), a.mode(0));
}

/// 2^24 floats in rows of every power of two, for plot_lengths.py. One element more is the worst case for padding.
void add_lengths() {
  constexpr int64_t kTotal = 1 << 24;
  const std::pair<std::string, Tensor (*)(const Tensor&)> patterns[] = {
      {"random", [](const Tensor& x) { return x; }},
      {"sorted", [](const Tensor& x) { return std::get<0>(x.sort()); }},
      {"equal", [](const Tensor& x) { return at::ones_like(x); }},
      {"narrow", [](const Tensor& x) { return x * 1e-4 + 1; }}};
  static Tensor pool;
  for (const auto& [pattern, shape] : patterns) {
    for (int64_t power = 2; power <= kTotal; power *= 2) {
      for (int64_t length = power; length <= std::min(power + (pattern == "random" ? 1 : 0), kTotal); ++length) {
        const auto inputs = [length, shape = shape] {
          if (!pool.defined()) pool = rand(kF32, {kTotal}).cpu();
          return Tensors{shape(pool.narrow(0, 0, kTotal / length * length).to(device()).view({-1, length}))};
        };
        const std::string suffix = "/" + pattern + "/" + std::to_string(length);
        add_case("lengths/sort" + suffix, 0, inputs, [](const Tensors& x) { return x[0].sort(); });
        add_case("lengths/topk" + suffix, 0, inputs,
                 [k = std::min<int64_t>(32, length / 2)](const Tensors& x) { return x[0].topk(k); });
        add_case("lengths/mode" + suffix, 0, inputs, [](const Tensors& x) { return x[0].mode(); });
      }
    }
  }
}

void add_nearby_sorting() {
  BENCH_CASE("nearby/sort_1d_f64", 0, (rand(kF64, {1 << 24})), a.sort());
  BENCH_CASE("nearby/sort_1d_u8", 0, (ints(kU8, 256, {1 << 25})), a.sort());
  BENCH_CASE("nearby/sort_100k_f32", 0, (rand(kF32, {100000})), a.sort());
  BENCH_CASE("nearby/sort_rows_of_1000_f64", 0, (rand(kF64, {8192, 1000})), a.sort());
  BENCH_CASE("nearby/argsort_rows_of_2000_f16", 0, (randn(kF16, {8192, 2000})), a.argsort());
  BENCH_CASE("nearby/topk_5_of_1000_f16", 0, (randn(kF16, {32768, 1000})), a.topk(5));
  BENCH_CASE("nearby/topk_40_of_50257_bf16", 0, (randn(kBF16, {256, 50257})), a.topk(40));
  BENCH_CASE("nearby/topk_100000_of_1d_f32", 0, (rand(kF32, {1 << 24})), a.topk(100000));
  BENCH_CASE("nearby/topk_10_dim0_f32", 0, (randn(kF32, {4096, 4096})), a.topk(10, 0));
  BENCH_CASE("nearby/kthvalue_long_rows_f64", 0, (rand(kF64, {64, 1 << 18})), a.kthvalue(1000));
  BENCH_CASE("nearby/median_rows_of_9_u8", 0, (ints(kU8, 256, {1 << 22, 9})), a.median(1));
  BENCH_CASE("nearby/unique_consecutive_i32", 0, (ints(kI32, 2, {1 << 25})),
             std::get<0>(at::unique_consecutive(a, true, true)));
  BENCH_CASE("nearby/bucketize_f32", 0, (randn(kF32, {1 << 25}), std::get<0>(randn(kF32, {255}).sort())),
             at::bucketize(a, b));
}

void add_cat() {
  BENCH_CASE("cat/cat_4096_vectors_f32", 100, (many(4096, [] { return randn(kF32, {1024}); })), at::cat(x));
  BENCH_CASE("cat/cat_1024_tiles_dim1_f32", 60, (many(1024, [] { return randn(kF32, {128, 128}); })), at::cat(x, 1));
  BENCH_CASE("cat/cat_two_large_f32", 182, (many(2, [] { return randn(kF32, {4096, 8192}); })), at::cat(x));
  BENCH_CASE("cat/cat_transposed_f16", 105, (many(16, [] { return randn(kF16, {2048, 2048}).t(); })), at::cat(x, 1));
  BENCH_CASE("cat/cat_three_columns_f32", 150, (many(3, [] { return randn(kF32, {1 << 24, 1}); })), at::cat(x, 1));
}

/// Scatters in both modes, which should be within a factor of 3 where the indices are spread out.
void add_deterministic() {
#define BENCH_BOTH_MODES(name, inputs, ...)            \
  BENCH_CASE("repeats/" name, 0, inputs, __VA_ARGS__); \
  BENCH_CASE("repeats/" name "_deterministic", 0, inputs, deterministically([&] { return __VA_ARGS__; }))
  BENCH_BOTH_MODES("scatter_dim1",
                   (randn(kF32, {4096, 4096}), ints(kI64, 4096, {4096, 4096}), randn(kF32, {4096, 4096})),
                   a.scatter_(1, b, c));
  BENCH_BOTH_MODES("scatter_dim0",
                   (randn(kF32, {4096, 4096}), ints(kI64, 4096, {4096, 4096}), randn(kF32, {4096, 4096})),
                   a.scatter_(0, b, c));
  BENCH_BOTH_MODES("scatter_1d", (randn(kF32, {1 << 22}), ints(kI64, 1 << 22, {1 << 22}), randn(kF32, {1 << 22})),
                   a.scatter_(0, b, c));
  BENCH_BOTH_MODES("scatter_sparse", (randn(kF32, {1 << 26}), ints(kI64, 1 << 26, {1 << 20}), randn(kF32, {1 << 20})),
                   a.scatter_(0, b, c));
  BENCH_BOTH_MODES("index_copy_rows",
                   (randn(kF32, {1 << 19, 128}), ints(kI64, 1 << 19, {1 << 18}), randn(kF32, {1 << 18, 128})),
                   a.index_copy_(0, b, c));
  BENCH_BOTH_MODES("add_dim1", (randn(kF32, {4096, 4096}), ints(kI64, 4096, {4096, 4096}), randn(kF32, {4096, 4096})),
                   a.scatter_add_(1, b, c));
  BENCH_BOTH_MODES("add_1024_bins", (randn(kF32, {1024}), ints(kI64, 1024, {1 << 24}), randn(kF32, {1 << 24})),
                   a.scatter_add_(0, b, c));
  BENCH_BOTH_MODES("add_1m_bins", (randn(kF32, {1 << 20}), ints(kI64, 1 << 20, {1 << 24}), randn(kF32, {1 << 24})),
                   a.scatter_add_(0, b, c));
  BENCH_BOTH_MODES("add_16m_bins", (randn(kF32, {1 << 24}), ints(kI64, 1 << 24, {1 << 24}), randn(kF32, {1 << 24})),
                   a.scatter_add_(0, b, c));
  BENCH_BOTH_MODES("add_sparse", (randn(kF32, {1 << 26}), ints(kI64, 1 << 26, {1 << 20}), randn(kF32, {1 << 20})),
                   a.scatter_add_(0, b, c));
#undef BENCH_BOTH_MODES
}

void add_nearby_indexing() {
  BENCH_CASE("nearby/cumsum_rows_of_100_bf16", 0, (randn(kBF16, {1 << 20, 100})), a.cumsum(1));
  BENCH_CASE("nearby/cumsum_holed_f32", 0, (holed(kF32, 8191, 8189)), a.cumsum(1));
  BENCH_CASE("nearby/cumsum_3_columns_f32", 0, (randn(kF32, {64, 1 << 16, 3})), a.cumsum(1));
  BENCH_CASE("nearby/cumsum_4_rows_f32", 0, (randn(kF32, {4, 1 << 24})), a.cumsum(0));
  BENCH_CASE("nearby/cumsum_bool", 0, (mask(0.5, {1 << 25})), a.cumsum(0));
  BENCH_CASE("nearby/cumsum_f64", 0, (randn(kF64, {1 << 25})), a.cumsum(0));
  BENCH_CASE("nearby/cumprod_dim1_f32", 0, (randn(kF32, {8192, 8192})), a.cumprod(1));
  BENCH_CASE("nearby/cummax_dim1_f32", 0, (randn(kF32, {8192, 4096})), a.cummax(1));
  BENCH_CASE("nearby/embedding_odd_f16", 0, (randn(kF16, {50000, 1001}), ints(kI32, 50000, {64, 1024})),
             at::embedding(a, b));
  BENCH_CASE("nearby/index_select_points_f32", 0, (randn(kF32, {1 << 20, 3}), ints(kI64, 1 << 20, {1 << 23})),
             a.index_select(0, b));
  BENCH_CASE("nearby/gather_dim0_f32", 0, (randn(kF32, {4096, 4096}), ints(kI64, 4096, {4096, 4096})), a.gather(0, b));
  BENCH_CASE("nearby/gather_rows_of_32_f16", 0, (randn(kF16, {1 << 20, 32}), ints(kI64, 32, {1 << 20, 32})),
             a.gather(1, b));
  BENCH_CASE("nearby/index_pairs_f32", 0,
             (randn(kF32, {4096, 4096}), ints(kI64, 4096, {1 << 23}), ints(kI64, 4096, {1 << 23})), a.index({b, c}));
  BENCH_CASE("nearby/index_rows_by_mask_f32", 0, (randn(kF32, {1 << 20, 64}), mask(0.5, {1 << 20})), a.index({b}));
  BENCH_CASE("nearby/scatter_add_1_bin_f32", 0, (randn(kF32, {1024}), ints(kI64, 1, {1 << 23}), randn(kF32, {1 << 23})),
             a.scatter_add_(0, b, c));
  BENCH_CASE("nearby/scatter_add_4_of_1024_f16", 0,
             (randn(kF16, {1024}), ints(kI64, 4, {1 << 20}), randn(kF16, {1 << 20})), a.scatter_add_(0, b, c));
  BENCH_CASE("nearby/scatter_add_3_of_20000_f32", 0,
             (randn(kF32, {20000}), ints(kI64, 3, {1 << 24}), randn(kF32, {1 << 24})), a.scatter_add_(0, b, c));
  BENCH_CASE("nearby/scatter_add_short_lines_f32", 0,
             (randn(kF32, {1 << 20, 4, 3}), ints(kI64, 4, {1 << 20, 4, 3}), randn(kF32, {1 << 20, 4, 3})),
             a.scatter_add_(1, b, c));
  BENCH_CASE("nearby/scatter_add_8_of_1m_f32", 0,
             (randn(kF32, {1 << 20}), ints(kI64, 8, {1 << 23}), randn(kF32, {1 << 23})), a.scatter_add_(0, b, c));
  BENCH_CASE("nearby/scatter_add_1m_bins_f64", 0,
             (randn(kF64, {1 << 20}), ints(kI64, 1 << 20, {1 << 23}), randn(kF64, {1 << 23})), a.scatter_add_(0, b, c));
  BENCH_CASE("nearby/scatter_amax_f32", 0,
             (randn(kF32, {1 << 16}), ints(kI64, 1 << 16, {1 << 23}), randn(kF32, {1 << 23})),
             a.scatter_reduce_(0, b, c, "amax"));
  BENCH_CASE("nearby/index_add_10_rows_f32", 0,
             (randn(kF32, {10, 64}), ints(kI64, 10, {1 << 20}), randn(kF32, {1 << 20, 64})), a.index_add_(0, b, c));
  BENCH_CASE("nearby/index_add_few_rows_f16", 0,
             (randn(kF16, {50000, 1024}), ints(kI64, 50000, {512}), randn(kF16, {512, 1024})), a.index_add_(0, b, c));
  BENCH_CASE("nearby/index_add_points_f32", 0,
             (randn(kF32, {1 << 18, 3}), ints(kI64, 1 << 18, {1 << 22}), randn(kF32, {1 << 22, 3})),
             a.index_add_(0, b, c));
  BENCH_CASE("nearby/bincount_u8", 0, (ints(kU8, 256, {1 << 25})), a.bincount());
  BENCH_CASE("nearby/repeat_interleave", 0, (ints(kI64, 32, {1 << 20})), at::repeat_interleave(a));
  BENCH_CASE("nearby/masked_select_sparse_f16", 0, (randn(kF16, {8192, 8192}), mask(0.01, {8192, 8192})),
             a.masked_select(b));
  BENCH_CASE("nearby/masked_select_transposed_f32", 0, (randn(kF32, {8192, 4096}).t(), mask(0.5, {4096, 8192})),
             a.masked_select(b));
  BENCH_CASE("nearby/nonzero_4d_f32", 0, (ints(kF32, 2, {16, 64, 128, 128})), a.nonzero());
  BENCH_CASE("nearby/cat_odd_f16", 0, (randn(kF16, {8192, 4095}), randn(kF16, {8192, 4097})), at::cat(x, 1));
  BENCH_CASE("nearby/cat_cache_step_bf16", 0, (randn(kBF16, {8, 32, 1023, 128}), randn(kBF16, {8, 32, 1, 128})),
             at::cat(x, 2));
  BENCH_CASE("nearby/cat_2048_transposed_f32", 0, (many(2048, [] { return randn(kF32, {48, 40}).t(); })), at::cat(x));
  BENCH_CASE("nearby/stack_1024_columns_f32", 0, (many(1024, [] { return randn(kF32, {1 << 14}); })), at::stack(x, 1));
  BENCH_CASE("nearby/stack_planes_u8", 0, (many(3, [] { return ints(kU8, 256, {8192, 4096}); })), at::stack(x, 2));
  BENCH_CASE("nearby/pad_f16", 0, (randn(kF16, {64, 64, 126, 126})), at::constant_pad_nd(a, {1, 1, 1, 1}));
}

void add_matmul() {
  BENCH_CASE("matmul/mm_f32", 2673, (randn(kF32, {4096, 4096}), randn(kF32, {4096, 4096})), a.mm(b));
  BENCH_CASE("matmul/mm_bf16", 1443, (randn(kBF16, {8192, 8192}), randn(kBF16, {8192, 8192})), a.mm(b));
  BENCH_CASE("matmul/mm_holed_f16", 270, (holed(kF16, 4095, 4093), holed(kF16, 4093, 4091)), a.mm(b));
}

/// The cost of a call, on 32 by 32 floats.
void add_small() {
  BENCH_CASE("small/add", 5.0, (randn(kF32, {32, 32}), randn(kF32, {32, 32})), a + b);
  BENCH_CASE("small/sum_dim1", 5.2, (randn(kF32, {32, 32})), a.sum(1));
  BENCH_CASE("small/index_select", 5.2, (randn(kF32, {32, 32}), ints(kI64, 32, {32})), a.index_select(0, b));
  BENCH_CASE("small/cat_of_3", 5.2, (many(3, [] { return randn(kF32, {32, 32}); })), at::cat(x));
  BENCH_CASE("small/topk_5", 6, (randn(kF32, {32, 32})), a.topk(5));
  BENCH_CASE("small/sort", 6, (randn(kF32, {32, 32})), a.sort());
  BENCH_CASE("small/cumsum", 0, (randn(kF32, {32, 32})), a.cumsum(1));
  BENCH_CASE("small/index_add", 0, (randn(kF32, {32, 32}), ints(kI64, 32, {32}), randn(kF32, {32, 32})),
             a.index_add_(0, b, c));
  BENCH_CASE("small/masked_select", 0, (randn(kF32, {32, 32}), mask(0.5, {32, 32})), a.masked_select(b));
  BENCH_CASE("small/mm", 6, (randn(kF32, {32, 32}), randn(kF32, {32, 32})), a.mm(b));
  BENCH_CASE("small/sum_item", 12, (randn(kF32, {32, 32})), a.sum().item());
  BENCH_CASE("small/transpose", 0.05, (randn(kF32, {32, 32})), a.transpose(0, 1));
}

/// Between the host and the device, so the floor says nothing.
void add_transfer() {
  BENCH_CASE("transfer/pageable_to_device", 0, (randn(kF32, {1 << 24}).cpu()), a.to(device()));
  BENCH_CASE("transfer/pageable_to_host", 0, (randn(kF32, {1 << 24}), randn(kF32, {1 << 24}).cpu()), b.copy_(a));
  BENCH_CASE("transfer/pageable_4kb_to_device", 0, (randn(kF32, {1024}).cpu()), a.to(device()));
  BENCH_CASE("transfer/pageable_4kb_to_host", 0, (randn(kF32, {1024})), a.cpu());
  BENCH_CASE("transfer/pinned_to_device", 0, (randn(kF32, {1 << 24}).cpu().pin_memory()), a.to(device(), kF32, true));
  BENCH_CASE("transfer/pinned_holed_to_device", 0, (randn(kF32, {4096, 4100}).cpu().pin_memory().narrow(1, 0, 4096)),
             a.to(device(), kF32, true));
}

/// Other sizes, dtypes and layouts, with no target: they show whether a kernel is tuned to the cases above only.
void add_nearby() {
  BENCH_CASE("nearby/add_holed_i8", 0, (holed(kI8, 16383, 16381), holed(kI8, 16383, 16381)), a + b);
  BENCH_CASE("nearby/add_transposed_odd_bf16", 0, (randn(kBF16, {8191, 8189}), randn(kBF16, {8189, 8191}).t()), a + b);
  BENCH_CASE("nearby/add_rows_of_3_f32", 0, (randn(kF32, {1 << 24, 3}), randn(kF32, {3})), a + b);
  BENCH_CASE("nearby/add_channel_bias_f16", 0, (randn(kF16, {256, 256, 31, 31}), randn(kF16, {256, 1, 1})), a + b);
  BENCH_CASE("nearby/add_1m_f32", 0, (randn(kF32, {1 << 20}), randn(kF32, {1 << 20})), a + b);
  BENCH_CASE("nearby/scale_image_u8", 0, (ints(kU8, 256, {8192, 8192})), a / 255);
  BENCH_CASE("nearby/compare_bf16", 0, (randn(kBF16, {8192, 8192})), a > 0.5);
  BENCH_CASE("nearby/gelu_bf16", 0, (randn(kBF16, {8192, 8192})), gelu(a));
  BENCH_CASE("nearby/exp_f64", 0, (randn(kF64, {8192, 4096})), a.exp());
  BENCH_CASE("nearby/pow_f32", 0, (randn(kF32, {8192, 8192}), randn(kF32, {8192, 8192})), a.pow(b));
  BENCH_CASE("nearby/masked_fill_f32", 0, (randn(kF32, {8192, 8192}), mask(0.5, {8192})), a.masked_fill(b, 0));
  BENCH_CASE("nearby/cast_f32_to_u8", 0, (randn(kF32, {8192, 8192})), a.to(kU8));
  BENCH_CASE("nearby/cast_i64_to_f32", 0, (ints(kI64, 100, {8192, 4096})), a.to(kF32));
  BENCH_CASE("nearby/transpose_odd_u8", 0, (ints(kU8, 256, {16383, 16381}).t()), a.contiguous());
  BENCH_CASE("nearby/transpose_f64", 0, (randn(kF64, {8192, 4096}).t()), a.contiguous());
  BENCH_CASE("nearby/transpose_8x8_f32", 0, (randn(kF32, {1 << 20, 8, 8}).mT()), a.contiguous());
  BENCH_CASE("nearby/nchw_to_nhwc_3_f32", 0, (randn(kF32, {8, 3, 1080, 1920}).permute({0, 2, 3, 1})), a.contiguous());
  BENCH_CASE("nearby/swap_heads_bf16", 0, (randn(kBF16, {32, 1024, 32, 64}).transpose(1, 2)), a.contiguous());
  BENCH_CASE("nearby/flip_f16", 0, (randn(kF16, {8192, 8192})), a.flip(1));
  BENCH_CASE("nearby/sum_all_u8", 0, (ints(kU8, 256, {16384, 16384})), a.sum());
  BENCH_CASE("nearby/sum_dim0_bf16", 0, (randn(kBF16, {16384, 8192})), a.sum(0));
  BENCH_CASE("nearby/sum_dim0_odd_f16", 0, (randn(kF16, {16383, 8191})), a.sum(0));
  BENCH_CASE("nearby/sum_rows_of_3_f32", 0, (randn(kF32, {1 << 24, 3})), a.sum(1));
  BENCH_CASE("nearby/sum_rows_of_100_f16", 0, (randn(kF16, {1 << 20, 100})), a.sum(1));
  BENCH_CASE("nearby/sum_3_columns_f32", 0, (randn(kF32, {1 << 24, 3})), a.sum(0));
  BENCH_CASE("nearby/sum_2_rows_f32", 0, (randn(kF32, {2, 1 << 25})), a.sum(0));
  BENCH_CASE("nearby/sum_1m_f32", 0, (randn(kF32, {1 << 20})), a.sum());
  BENCH_CASE("nearby/mean_channels_f16", 0, (randn(kF16, {256, 256, 31, 31})), a.mean({0, 2, 3}));
  BENCH_CASE("nearby/var_dim1_bf16", 0, (randn(kBF16, {16384, 8192})), a.var(1));
  BENCH_CASE("nearby/norm_dim1_f64", 0, (randn(kF64, {8192, 4096})), a.norm(2, 1));
  BENCH_CASE("nearby/norm_3_f32", 0, (randn(kF32, {8192, 8192})), a.norm(3));
  BENCH_CASE("nearby/logsumexp_dim1_f32", 0, (randn(kF32, {8192, 8192})), a.logsumexp(1));
  BENCH_CASE("nearby/amax_all_f16", 0, (randn(kF16, {16384, 8192})), a.amax());
  BENCH_CASE("nearby/any_bool", 0, (mask(0.5, {16384, 16384})), a.any());
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " cpu|cuda [--benchmark_filter=REGEX]\n";
    return 2;
  }
  try {
    bench::device() = at::Device(argv[1]);
    bench::add_elementwise();
    bench::add_copy();
    bench::add_reduce();
    bench::add_scan();
    bench::add_index();
    bench::add_sort();
    bench::add_select();
    bench::add_mode();
    bench::add_cat();
    bench::add_matmul();
    bench::add_small();
    if (bench::device().is_cuda()) bench::add_transfer();
    bench::add_deterministic();
    bench::add_nearby();
    bench::add_nearby_indexing();
    bench::add_nearby_sorting();
    bench::add_lengths();
    benchmark::RunSpecifiedBenchmarks();
    bench::running() = {};
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
