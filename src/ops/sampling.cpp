#include "src/core/scalar.h"
#include "src/ops/laws.h"

namespace tensor {
namespace {

/// The last dimension as rows whose elements are adjacent.
Tensor as_rows(const Tensor& self) {
  const int64_t length = self.size(-1);
  return (length > 1 && self.stride(-1) != 1 ? self.contiguous() : self).reshape({self.numel() / length, length});
}

/// The weights of `matrix`, which comes from `as_rows`.
ChoiceCall choice_from(const Site& site, const Tensor& matrix, int64_t count, const math::RandomSource& source,
                       int64_t* output) {
  const View rows = impl_of(site.op, matrix).view();
  return {{rows.data, rows.sizes[0], rows.sizes[1], rows.strides[0] * rows.element_bytes(), nullptr, count, output},
          rows.dtype,
          source};
}

void draw_with_replacement(const Site& site, const Tensor& weights, int64_t count, const math::RandomSource& source,
                           int64_t* output) {
  const Tensor matrix = as_rows(weights);
  ChoiceCall call = choice_from(site, matrix, count, source, output);
  const Tensor peaks = call.dtype == kDouble ? matrix.amax(1) : Tensor();
  if (peaks.defined()) call.rows.peaks = reinterpret_cast<const double*>(impl_of(site.op, peaks).data());
  backend(site).choose(site, call);
}

/// The first `count` in an exponential race.
void draw_distinct(const Site& site, const Tensor& self, int64_t count, const math::RandomSource& source,
                   int64_t* output) {
  // Among this many float times, under one in 8,000 ties with the next, and goes by its position instead.
  constexpr int64_t kMostForFloat = 1024;
  const TensorImpl& weights = impl_of(site.op, self);
  const ScalarType dtype = weights.dtype == kDouble || count > kMostForFloat ? kLong : kInt;
  if (dtype == kInt && self.stride(-1) == 1 &&
      backend(site).try_race(site, choice_from(site, as_rows(self), count, source, output)))
    return;
  const Tensor scratch = allocate(site.op, weights.sizes(), dtype, site.device);
  const View times = impl_of(site.op, scratch).view();
  draw(site, race_law(weights, dtype), source, times);
  const int64_t length = weights.sizes().back();
  const int64_t rows = weights.numel() / length;
  backend(site).sort(site,
                     {times.data, dtype, rows, length, length * times.element_bytes(), times.element_bytes(),
                      /*descending=*/false, math::Wanted::kRanks, 0, count, nullptr, reinterpret_cast<char*>(output)});
  backend(site).check_races(site, {times.data, dtype, rows, length, output, count});
}

Tensor multinomial_to(Destination destination, const Tensor& self, int64_t count, bool replacement,
                      const OptionalGenerator& generator) {
  constexpr const char* kOp = "multinomial";
  const TensorImpl& weights = impl_of(kOp, self);
  const Site site{kOp, weights.device()};
  check_floating(kOp, weights.dtype);
  if (weights.rank() < 1 || weights.rank() > 2)
    fail(kOp, "the weights must be a vector or a matrix, not ", weights.sizes());
  Dims sizes = weights.sizes();
  const int64_t length = std::exchange(sizes.back(), count);
  if (count < 1) fail(kOp, "the number of draws must be positive, not ", count);
  if (length == 0 && checked_numel(kOp, sizes) > 0) fail(kOp, "there is no category to draw in ", weights.sizes());
  const bool distinct = !replacement && count > 1;
  if (distinct && count > length) fail(kOp, "cannot draw ", count, " of ", length, " categories without replacement");
  if (distinct) check_sort_length(kOp, length);

  Output output(site, destination, sizes, kLong);
  output.protect(weights);
  output.keep_contiguous();
  auto* draws = reinterpret_cast<int64_t*>(output.open().data);
  const math::RandomSource source = take_words(site, generator);
  if (weights.numel() > 0)
    distinct ? draw_distinct(site, self, count, source, draws)
             : draw_with_replacement(site, self, count, source, draws);
  return output.close();
}

/// One call of sample_logits, which holds its settings until they are queued.
class TokenSampling {
 public:
  TokenSampling(Destination destination, const Tensor& logits, const Operand& temperature, const Operand& top_k,
                const Operand& top_p)
      : logits_(logits),
        site_{kOp, impl_of(kOp, logits).device()},
        sizes_(batch_sizes(logits)),
        output_(site_, destination, sizes_, kLong) {
    output_.protect(impl_of(kOp, logits));
    output_.keep_contiguous();
    rows_.temperature = per_row<float>("temperature", temperature, 1);
    rows_.top_k = per_row<int64_t>("top_k", top_k, 0);
    rows_.top_p = per_row<double>("top_p", top_p, 1);
    throw_if_fault(kOp, math::TokenRule{rows_.temperature.number, rows_.top_k.number, rows_.top_p.number}.check());
  }

  Tensor from(const OptionalGenerator& generator) {
    open();
    rows_.source = take_words(site_, generator);
    return run();
  }

  Tensor from(const Operand& seed, const Operand& step) {
    if (!(seed.is_number() || seed.is_tensor()) || !(step.is_number() || step.is_tensor()))
      fail(kOp, "the seed or the step is absent");
    rows_.has_seeds = true;
    rows_.seeds = per_row<int64_t>("the seed", seed, 0);
    rows_.steps = per_row<int64_t>("the step", step, 0);
    open();
    return run();
  }

 private:
  static constexpr const char* kOp = "sample_logits";

  static IntArrayRef batch_sizes(const Tensor& logits) {
    check_floating(kOp, logits.scalar_type());
    const IntArrayRef sizes = logits.sizes();
    if (sizes.empty()) fail(kOp, "the logits need a dimension of tokens");
    const IntArrayRef batch = sizes.slice(0, sizes.size() - 1);
    if (sizes.back() == 0 && checked_numel(kOp, batch) > 0) fail(kOp, "there is no token to draw in ", sizes);
    if (sizes.back() > math::kMaxTokens)
      fail(kOp, "a row has ", sizes.back(), " tokens; the limit is ", math::kMaxTokens);
    return batch;
  }

  /// An absent setting is `neutral`.
  template <class T>
  math::PerRow<T> per_row(const char* name, const Operand& setting, T neutral) {
    if (!setting.is_number() && !setting.is_tensor()) return {neutral, nullptr, 0, kBool};
    const ScalarType dtype = setting.is_number() ? setting.number().type() : impl_of(kOp, setting.tensor()).dtype;
    if (std::is_integral_v<T> && isFloatingType(dtype)) fail(kOp, name, " must be an integer, not ", dtype);
    if (setting.is_number()) return {cast_scalar<T>(setting.number()), nullptr, 0, dtype};
    const Tensor& given = setting.tensor();
    if (given.dim() == 0 && given.is_cpu()) return {cast_scalar<T>(given.item()), nullptr, 0, dtype};
    check_device(site_, impl_of(kOp, given));
    if (!broadcasts_to(given.sizes(), sizes_))
      fail(kOp, name, " has sizes ", given.sizes(), ", and the batch has ", sizes_);
    output_.protect(impl_of(kOp, given));
    const Tensor& vector = held_[held_count_++] = given.expand(sizes_).flatten();
    return {neutral, impl_of(kOp, vector).data(), vector.stride(0), dtype};
  }

  void open() { rows_.output = reinterpret_cast<int64_t*>(output_.open().data); }

  Tensor run() {
    if (logits_.numel() > 0) {
      const Tensor matrix = as_rows(logits_.scalar_type() == kDouble ? logits_.to(kFloat) : logits_);
      const View view = impl_of(kOp, matrix).view();
      rows_.logits = view.data;
      rows_.rows = view.sizes[0];
      rows_.length = view.sizes[1];
      rows_.row_stride = view.strides[0] * view.element_bytes();
      backend(site_).sample_tokens(site_, {rows_, view.dtype});
    }
    return output_.close();
  }

  const Tensor& logits_;
  Site site_;
  Dims sizes_;
  Output output_;
  math::TokenRows rows_{};
  Tensor held_[5];
  int held_count_ = 0;
};

}  // namespace

Tensor multinomial(const Tensor& self, int64_t count, bool replacement, const OptionalGenerator& generator) {
  return multinomial_to({}, self, count, replacement, generator);
}
Tensor& multinomial_out(Tensor& out, const Tensor& self, int64_t count, bool replacement,
                        const OptionalGenerator& generator) {
  return written(out, multinomial_to(into(out), self, count, replacement, generator));
}

Tensor sample_logits(const Tensor& logits, const Operand& temperature, const Operand& top_k, const Operand& top_p,
                     const OptionalGenerator& generator) {
  return TokenSampling({}, logits, temperature, top_k, top_p).from(generator);
}
Tensor& sample_logits_out(Tensor& out, const Tensor& logits, const Operand& temperature, const Operand& top_k,
                          const Operand& top_p, const OptionalGenerator& generator) {
  return written(out, TokenSampling(into(out), logits, temperature, top_k, top_p).from(generator));
}
Tensor sample_logits(const Tensor& logits, const Operand& temperature, const Operand& top_k, const Operand& top_p,
                     const Operand& seed, const Operand& step) {
  return TokenSampling({}, logits, temperature, top_k, top_p).from(seed, step);
}
Tensor& sample_logits_out(Tensor& out, const Tensor& logits, const Operand& temperature, const Operand& top_k,
                          const Operand& top_p, const Operand& seed, const Operand& step) {
  return written(out, TokenSampling(into(out), logits, temperature, top_k, top_p).from(seed, step));
}

}  // namespace tensor
