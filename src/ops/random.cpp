#include "src/ops/laws.h"
#include "src/ops/target.h"

namespace tensor {
namespace {

Tensor fill(const Target& target, IntArrayRef sizes, IntArrayRef strides, const ChosenLaw& law,
            const OptionalGenerator& generator) {
  Output output(target.site, target.destination, sizes, target.dtype);
  if (target.pinned) output.pin();
  for (const TensorImpl* tensor : law.tensors) {
    if (tensor == nullptr) continue;
    check_device(target.site, *tensor);
    if (!broadcasts_to(tensor->sizes(), sizes))
      fail(target.site.op, "cannot broadcast ", tensor->sizes(), " to ", sizes);
    output.protect_elementwise(*tensor);
  }
  const View view = output.open(strides);
  draw(target.site, law, take_words(target.site, generator), view);
  return output.close();
}

Tensor fill(const Target& target, IntArrayRef sizes, const ChosenLaw& law, const OptionalGenerator& generator) {
  return fill(target, sizes, dense_strides(target.site.op, sizes, target.format), law, generator);
}

/// `make_law(op, dtype, parameters...)` chooses the law, here and below.
template <class MakeLaw, class... Parameters>
Tensor make(const Target& target, IntArrayRef sizes, const OptionalGenerator& generator, const MakeLaw& make_law,
            const Parameters&... parameters) {
  return fill(target, sizes, make_law(target.site.op, target.dtype, parameters...), generator);
}

template <class MakeLaw, class... Parameters>
Tensor& overwrite(const char* op, Tensor& self, const OptionalGenerator& generator, const MakeLaw& make_law,
                  const Parameters&... parameters) {
  const Target target = existing(op, self);
  return written(self,
                 fill(target, self.sizes(), self.strides(), make_law(op, target.dtype, parameters...), generator));
}

template <class MakeLaw, class... Parameters>
Tensor make_like(const char* op, const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format,
                 const OptionalGenerator& generator, const MakeLaw& make_law, const Parameters&... parameters) {
  const Target target = fresh_like(op, self, options, format);
  return fill(target, self.sizes(), strides_like(op, impl_of(op, self), target.format),
              make_law(op, target.dtype, parameters...), generator);
}

Tensor bernoulli_to(Destination destination, const Tensor& self, const Operand& p, const OptionalGenerator& generator) {
  constexpr const char* kOp = "bernoulli";
  if (destination.tensor == nullptr) return make_like(kOp, self, {}, {}, generator, bernoulli_law, p);
  return make(existing(kOp, *destination.tensor), impl_of(kOp, self).sizes(), generator, bernoulli_law, p);
}

Tensor normal_to(Destination destination, const Operand& mean, const Operand& deviation,
                 const OptionalGenerator& generator) {
  constexpr const char* kOp = "normal";
  if (!mean.is_tensor() && !deviation.is_tensor()) fail(kOp, "mean or std must be a tensor, unless sizes are given");
  const TensorImpl& first = impl_of(kOp, (mean.is_tensor() ? mean : deviation).tensor());
  const TensorImpl& last = impl_of(kOp, (deviation.is_tensor() ? deviation : mean).tensor());
  const Dims sizes = broadcast_sizes(kOp, first.sizes(), last.sizes());
  const Device device = first.rank() == 0 && first.device().is_cpu() ? last.device() : first.device();
  const Target target = destination.tensor != nullptr
                            ? existing(kOp, *destination.tensor)
                            : Target{{kOp, device}, first.dtype, {}, MemoryFormat::Contiguous};
  return fill(target, sizes, normal_law(kOp, target.dtype, mean, deviation), generator);
}

Tensor make_permutation(const Target& target, int64_t size, const OptionalGenerator& generator) {
  const char* op = target.site.op;
  if (size < 0) fail(op, "the size ", size, " is negative");
  if (size - 1 > last_exact_integer(target.dtype)) fail(op, target.dtype, " does not hold every integer below ", size);
  Output output(target.site, target.destination, size, target.dtype);
  if (target.pinned) output.pin();
  output.keep_contiguous();
  const View view = output.open();
  const math::RandomSource source = take_words(target.site, generator);
  if (size > 0) backend(target.site).shuffle(target.site, {math::Shuffle::of(size), source, view.data, view.dtype});
  return output.close();
}

}  // namespace

Tensor& uniform_(Tensor& self, double from, double to, const OptionalGenerator& generator) {
  return overwrite("uniform", self, generator, uniform_law, from, to);
}
Tensor& normal_(Tensor& self, double mean, double std, const OptionalGenerator& generator) {
  return overwrite("normal", self, generator, normal_law, mean, std);
}
Tensor& log_normal_(Tensor& self, double mean, double std, const OptionalGenerator& generator) {
  return overwrite("log_normal", self, generator, log_normal_law, mean, std);
}
Tensor& exponential_(Tensor& self, double rate, const OptionalGenerator& generator) {
  return overwrite("exponential", self, generator, exponential_law, rate);
}
Tensor& cauchy_(Tensor& self, double median, double sigma, const OptionalGenerator& generator) {
  return overwrite("cauchy", self, generator, cauchy_law, median, sigma);
}
Tensor& geometric_(Tensor& self, double p, const OptionalGenerator& generator) {
  return overwrite("geometric", self, generator, geometric_law, p);
}
Tensor& bernoulli_(Tensor& self, const Operand& p, const OptionalGenerator& generator) {
  return overwrite("bernoulli", self, generator, bernoulli_law, p);
}
Tensor& random_(Tensor& self, int64_t from, std::optional<int64_t> to, const OptionalGenerator& generator) {
  return overwrite("random", self, generator, integer_law, from, to);
}

Tensor normal(const Operand& mean, const Operand& std, const OptionalGenerator& generator) {
  return normal_to({}, mean, std, generator);
}
Tensor& normal_out(Tensor& out, const Operand& mean, const Operand& std, const OptionalGenerator& generator) {
  return written(out, normal_to(into(out), mean, std, generator));
}
Tensor normal(double mean, double std, IntArrayRef sizes, const OptionalGenerator& generator,
              const TensorOptions& options) {
  return make(fresh("normal", options), sizes, generator, normal_law, mean, std);
}
Tensor& normal_out(Tensor& out, double mean, double std, IntArrayRef sizes, const OptionalGenerator& generator) {
  return written(out, make(existing("normal", out), sizes, generator, normal_law, mean, std));
}

Tensor bernoulli(const Tensor& self, const OptionalGenerator& generator) { return bernoulli(self, self, generator); }
Tensor& bernoulli_out(Tensor& out, const Tensor& self, const OptionalGenerator& generator) {
  return bernoulli_out(out, self, self, generator);
}
Tensor bernoulli(const Tensor& self, double p, const OptionalGenerator& generator) {
  return bernoulli_to({}, self, p, generator);
}
Tensor bernoulli(const Tensor& self, const Tensor& p, const OptionalGenerator& generator) {
  return bernoulli_to({}, self, p, generator);
}
Tensor& bernoulli_out(Tensor& out, const Tensor& self, double p, const OptionalGenerator& generator) {
  return written(out, bernoulli_to(into(out), self, p, generator));
}
Tensor& bernoulli_out(Tensor& out, const Tensor& self, const Tensor& p, const OptionalGenerator& generator) {
  return written(out, bernoulli_to(into(out), self, p, generator));
}

Tensor rand(IntArrayRef sizes, const TensorOptions& options) { return rand(sizes, std::nullopt, options); }
Tensor rand(IntArrayRef sizes, const OptionalGenerator& generator, const TensorOptions& options) {
  return make(fresh("rand", options), sizes, generator, uniform_law, 0, 1);
}
Tensor& rand_out(Tensor& out, IntArrayRef sizes, const OptionalGenerator& generator) {
  return written(out, make(existing("rand", out), sizes, generator, uniform_law, 0, 1));
}
Tensor rand_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return rand_like(self, std::nullopt, options, format);
}
Tensor rand_like(const Tensor& self, const OptionalGenerator& generator, const TensorOptions& options,
                 std::optional<MemoryFormat> format) {
  return make_like("rand_like", self, options, format, generator, uniform_law, 0, 1);
}

Tensor randn(IntArrayRef sizes, const TensorOptions& options) { return randn(sizes, std::nullopt, options); }
Tensor randn(IntArrayRef sizes, const OptionalGenerator& generator, const TensorOptions& options) {
  return make(fresh("randn", options), sizes, generator, normal_law, 0, 1);
}
Tensor& randn_out(Tensor& out, IntArrayRef sizes, const OptionalGenerator& generator) {
  return written(out, make(existing("randn", out), sizes, generator, normal_law, 0, 1));
}
Tensor randn_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return randn_like(self, std::nullopt, options, format);
}
Tensor randn_like(const Tensor& self, const OptionalGenerator& generator, const TensorOptions& options,
                  std::optional<MemoryFormat> format) {
  return make_like("randn_like", self, options, format, generator, normal_law, 0, 1);
}

Tensor randint(int64_t high, IntArrayRef sizes, const TensorOptions& options) {
  return randint(0, high, sizes, std::nullopt, options);
}
Tensor randint(int64_t high, IntArrayRef sizes, const OptionalGenerator& generator, const TensorOptions& options) {
  return randint(0, high, sizes, generator, options);
}
Tensor randint(int64_t low, int64_t high, IntArrayRef sizes, const TensorOptions& options) {
  return randint(low, high, sizes, std::nullopt, options);
}
Tensor randint(int64_t low, int64_t high, IntArrayRef sizes, const OptionalGenerator& generator,
               const TensorOptions& options) {
  return make(fresh("randint", options), sizes, generator, integer_law, low, high);
}
Tensor& randint_out(Tensor& out, int64_t high, IntArrayRef sizes, const OptionalGenerator& generator) {
  return randint_out(out, 0, high, sizes, generator);
}
Tensor& randint_out(Tensor& out, int64_t low, int64_t high, IntArrayRef sizes, const OptionalGenerator& generator) {
  return written(out, make(existing("randint", out), sizes, generator, integer_law, low, high));
}
Tensor randint_like(const Tensor& self, int64_t high, const TensorOptions& options,
                    std::optional<MemoryFormat> format) {
  return randint_like(self, 0, high, std::nullopt, options, format);
}
Tensor randint_like(const Tensor& self, int64_t high, const OptionalGenerator& generator, const TensorOptions& options,
                    std::optional<MemoryFormat> format) {
  return randint_like(self, 0, high, generator, options, format);
}
Tensor randint_like(const Tensor& self, int64_t low, int64_t high, const TensorOptions& options,
                    std::optional<MemoryFormat> format) {
  return randint_like(self, low, high, std::nullopt, options, format);
}
Tensor randint_like(const Tensor& self, int64_t low, int64_t high, const OptionalGenerator& generator,
                    const TensorOptions& options, std::optional<MemoryFormat> format) {
  return make_like("randint_like", self, options, format, generator, integer_law, low, high);
}

Tensor randperm(int64_t n, const TensorOptions& options) { return randperm(n, std::nullopt, options); }
Tensor randperm(int64_t n, const OptionalGenerator& generator, const TensorOptions& options) {
  return make_permutation(fresh("randperm", options, kLong), n, generator);
}
Tensor& randperm_out(Tensor& out, int64_t n, const OptionalGenerator& generator) {
  return written(out, make_permutation(existing("randperm", out), n, generator));
}

}  // namespace tensor
