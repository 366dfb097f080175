#include "benchmarks/harness.h"

namespace bench {
namespace {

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
  BENCH_CASE("nearby/scatter_add_rows_of_6_f32", 0,
             (randn(kF32, {1 << 21, 6}), ints(kI64, 6, {1 << 21, 6}), randn(kF32, {1 << 21, 6})),
             a.scatter_add_(1, b, c));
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

}  // namespace

void add_index_cases() {
  add_scan();
  add_index();
  add_cat();
  add_deterministic();
  add_nearby_indexing();
}

}  // namespace bench
