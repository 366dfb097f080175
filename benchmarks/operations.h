#pragma once

// A call from every family, on operands of any sizes, dtype and layouts.

#include "benchmarks/harness.h"

namespace bench {

using Sizes = std::vector<int64_t>;
using Random = std::mt19937_64;

inline constexpr double kMostElements = 1e8;
/// A CPU takes seconds over the largest.
inline constexpr double kCpuScale = 0.1;

/// Each is named by its letter.
enum class Layout : char { kDense = 'd', kPermuted = 'p', kHoled = 'h', kBroadcast = 'b' };

struct Dtype {
  at::ScalarType type;
  const char* name;
};
inline constexpr Dtype kDtypes[] = {{kF16, "f16"}, {kBF16, "bf16"},     {kF32, "f32"}, {kF32, "f32"}, {kF64, "f64"},
                                    {kU8, "u8"},   {at::kShort, "i16"}, {kI32, "i32"}, {kI64, "i64"}};
inline constexpr size_t kFloatDtypes = 5;

/// What a case's operands are made from.
struct Draw {
  Dtype dtype;
  Sizes sizes;
  int64_t dim;
  Layout layouts[2];
  /// Whether a few slots get most of the indices.
  bool skewed;
  uint64_t seed;

  int64_t length() const { return sizes[dim]; }
  Sizes with_length(int64_t other) const {
    Sizes changed = sizes;
    changed[dim] = other;
    return changed;
  }

  /// Dense values in another layout.
  Tensor laid_out(const Tensor& values, int operand) const {
    Sizes order(values.dim());
    std::iota(order.begin(), order.end(), 0);
    Random random(seed + operand);
    switch (layouts[operand]) {
      case Layout::kPermuted: {
        std::rotate(order.begin(),
                    order.begin() + 1 + static_cast<int64_t>(random() % std::max<size_t>(order.size() - 1, 1)),
                    order.end());
        Sizes back(order.size());
        for (int64_t i = 0; i < values.dim(); ++i) back[order[i]] = i;
        return values.permute(order).contiguous().permute(back);
      }
      case Layout::kHoled:
        return at::constant_pad_nd(values, {1, 2}).narrow(-1, 1, values.size(-1));
      case Layout::kBroadcast:
        return values.narrow(static_cast<int64_t>(random() % order.size()), 0, 1).contiguous().expand(values.sizes());
      default:
        return values;
    }
  }

  static Tensor uniform(const Sizes& shape) { return at::rand(shape, at::TensorOptions(kF32).device(device())); }
  Tensor values(const Sizes& shape, int operand) const {
    const bool is_float = at::isFloatingType(dtype.type);
    return laid_out((is_float ? uniform(shape) * 4 - 2 : uniform(shape) * 250).to(dtype.type), operand);
  }
  Tensor first() const { return values(sizes, 0); }
  Tensor second() const { return values(sizes, 1); }
  Tensor mask() const { return laid_out(uniform(sizes) < (skewed ? 0.02 : 0.5), 1); }
  Tensor indices(const Sizes& shape, int64_t bound) const {
    const Tensor fractions = uniform(shape).to(kF64);
    return ((skewed ? fractions.pow(8) : fractions) * static_cast<double>(bound)).to(kI64);
  }
  /// A batch of matrices of the last size, which are far from singular.
  Tensor definite() const {
    const int64_t side = 2 + static_cast<int64_t>(seed % (skewed ? 8 : 100));
    const int64_t batch =
        std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies()) / (side * side) + 1;
    const Tensor noise = uniform({batch, side, side}).to(dtype.type == kF64 ? kF64 : kF32);
    return noise + noise.mT() + 2 * side * at::eye(side, noise.options());
  }
};

struct Operation {
  const char* name;
  bool needs_floats;
  /// Less for those that libtorch would spend minutes on.
  double most_elements;
  Tensors (*inputs)(const Draw& d);
  Tensor (*call)(const Draw& d, const Tensors& x);
};

#define SWEPT(name, needs_floats, most_elements, inputs, ...)                                        \
  Operation {                                                                                        \
    name, needs_floats, most_elements, [](const Draw& d) { return Tensors{BENCH_LIST inputs}; },     \
        []([[maybe_unused]] const Draw& d, const Tensors& x) -> Tensor {                             \
          [[maybe_unused]] const Tensor &a = x.front(), &b = x[x.size() > 1 ? 1 : 0], &c = x.back(); \
          return __VA_ARGS__;                                                                        \
        }                                                                                            \
  }
#define ANY(name, inputs, ...) SWEPT(name, false, kMostElements, inputs, __VA_ARGS__)
#define FLOATS(name, inputs, ...) SWEPT(name, true, kMostElements, inputs, __VA_ARGS__)

inline constexpr Operation kOperations[] = {
    ANY("add", (d.first(), d.second()), a + b),
    ANY("mul_in_place", (d.first(), d.second()), a.mul_(b)),
    ANY("less", (d.first(), d.second()), a < b),
    ANY("where", (d.first(), d.mask()), at::where(b, a, 1)),
    FLOATS("tanh", (d.first()), a.tanh()),
    ANY("cast", (d.first()), a.to(d.dtype.type == kF32 ? kF16 : kF32)),
    ANY("copy", (d.first(), d.second()), a.copy_(b)),
    ANY("flip", (d.first()), a.flip(d.dim)),
    ANY("roll", (d.first()), a.roll(3, d.dim)),
    ANY("sum", (d.first()), a.sum(d.dim)),
    ANY("sum_all", (d.first()), a.sum()),
    ANY("amax", (d.first()), a.amax(d.dim)),
    ANY("argmax", (d.first()), a.argmax(d.dim)),
    FLOATS("var", (d.first()), a.var(at::IntArrayRef(d.dim), false)),
    FLOATS("norm", (d.first()), a.norm(2, d.dim)),
    ANY("cumsum", (d.first()), a.cumsum(d.dim)),
    SWEPT("cummax", false, 1e7, (d.first()), std::get<0>(a.cummax(d.dim))),
    ANY("index_select", (d.first(), d.indices({d.length()}, d.length())), a.index_select(d.dim, b)),
    ANY("gather", (d.first(), d.laid_out(d.indices(d.sizes, d.length()), 1)), a.gather(d.dim, b)),
    ANY("scatter", (d.first(), d.indices(d.sizes, d.length()), d.second()), a.scatter_(d.dim, b, c)),
    SWEPT("scatter_add", false, 3e7, (d.first(), d.indices(d.sizes, d.length()), d.second()),
          a.scatter_add_(d.dim, b, c)),
    SWEPT("index_add", false, 3e7, (d.first(), d.indices({d.length()}, d.length()), d.second()),
          a.index_add_(d.dim, b, c)),
    ANY("masked_select", (d.first(), d.mask()), a.masked_select(b)),
    ANY("nonzero", (d.mask()), a.nonzero()),
    ANY("cat", (d.first(), d.values(d.with_length(d.length() / 2 + 1), 1)), at::cat(x, d.dim)),
    ANY("stack", (d.first(), d.second()), at::stack(x, d.dim + 1)),
    ANY("pad", (d.first()), at::constant_pad_nd(a, {1, 2})),
    ANY("sort", (d.first()), std::get<0>(a.sort(d.dim))),
    ANY("topk", (d.first()), std::get<0>(a.topk(std::min<int64_t>(d.length() / 2 + 1, d.skewed ? 5 : 100), d.dim))),
    SWEPT("median", false, 3e7, (d.first()), std::get<0>(a.median(d.dim))),
    SWEPT("mode", false, 1e6, (d.first()), std::get<0>(a.mode(d.dim))),
    ANY("unique_consecutive", (d.first()), std::get<0>(at::unique_consecutive(a))),
    ANY("bucketize", (d.first(), std::get<0>(d.values({d.skewed ? 9 : 5001}, 0).sort()).contiguous()),
        at::bucketize(a, b)),
    FLOATS("normal", (d.first()), a.normal_()),
    ANY("random", (d.first()), a.random_(100)),
    SWEPT("multinomial", true, 1e7, (d.first().flatten(0, -1).abs().add(0.1).view({-1, d.sizes.back()})),
          at::multinomial(a, 1 + d.seed % 3, true)),
    FLOATS("softmax", (d.first()), a.softmax(d.dim)),
    FLOATS("log_softmax", (d.first()), a.log_softmax(d.dim)),
    FLOATS("layer_norm", (d.first(), d.values({d.sizes.back()}, 1)), at::layer_norm(a, {d.sizes.back()}, b, b)),
    SWEPT("matmul", true, 1e7, (d.first(), d.values({d.sizes.back(), d.skewed ? 3 : 67}, 1)), a.matmul(b)),
    ANY("tril", (d.first().unsqueeze(0)), a.tril(1)),
    SWEPT("inv", true, 3e6, (d.definite()), at::linalg_inv(a)),
    SWEPT("cholesky", true, 3e6, (d.definite()), at::linalg_cholesky(a)),
    SWEPT("qr", true, 3e4, (d.definite()), std::get<0>(at::linalg_qr(a))),
    SWEPT("eigh", true, 3e4, (d.definite()), std::get<0>(at::linalg_eigh(a))),
};

#undef FLOATS
#undef ANY
#undef SWEPT

}  // namespace bench
