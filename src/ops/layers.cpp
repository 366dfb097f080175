#include <cmath>

#include "src/core/elements.h"
#include "src/ops/output.h"

namespace tensor {
namespace {

using math::Normalisation;

struct Affine {
  Tensor weight;
  Tensor bias;
  double epsilon = 0;
};

/// Normalises over the dimensions from `first` to before `end`.
Tensor normalise(const char* op, Normalisation kind, Destination destination, const Tensor& self, size_t first,
                 size_t end, const Affine& affine = {}) {
  const TensorImpl& given = impl_of(op, self);
  const Site site{op, given.device()};
  const IntArrayRef sizes = given.sizes();
  Output output(site, destination, sizes, given.dtype);
  output.protect_elementwise(given);
  output.keep_contiguous();
  const View result = output.open();
  if (given.numel() == 0) return output.close();

  const int64_t outer = checked_numel(op, sizes.slice(0, first));
  const int64_t inner = checked_numel(op, sizes.slice(end));
  const int64_t length = given.numel() / outer / inner;
  const std::optional<Dims> strides = view_strides(sizes, given.strides(), {outer, length, inner});
  const bool readable = strides && (inner > 1 ? (*strides)[2] == 1 : length == 1 || (*strides)[1] == 1);
  // Any other layout is copied to the result, and normalised there.
  if (!readable) copy_elements(site, result, given.view());
  const auto data_of = [&](const Tensor& tensor) { return tensor.defined() ? impl_of(op, tensor).data() : nullptr; };
  backend(site).normalise(site, kind, given.dtype,
                          {readable ? given.data() : result.data, result.data, outer, length, inner,
                           readable ? (*strides)[0] : length * inner, readable && inner > 1 ? (*strides)[1] : inner,
                           data_of(affine.weight), data_of(affine.bias), affine.epsilon});
  return output.close();
}

Tensor softmax_to(const char* op, Normalisation kind, Destination destination, const Tensor& self, int64_t dim,
                  std::optional<ScalarType> dtype) {
  const TensorImpl& input = impl_of(op, self);
  const auto along = static_cast<size_t>(wrap_dim(op, dim, input.rank()));
  check_floating(op, dtype.value_or(input.dtype));
  return normalise(op, kind, destination, dtype ? self.to(*dtype) : self, along,
                   std::min(along + 1, input.sizes().size()));
}

Tensor standardise(const char* op, Normalisation kind, const Tensor& self, IntArrayRef shape, const Operand& weight,
                   const Operand& bias, double epsilon) {
  const TensorImpl& input = impl_of(op, self);
  const IntArrayRef sizes = input.sizes();
  check_floating(op, input.dtype);
  if (shape.empty() || shape.size() > sizes.size() || sizes.slice(sizes.size() - shape.size()) != shape)
    fail(op, "the sizes ", sizes, " do not end in ", shape);
  if (!(epsilon >= 0)) fail(op, "eps must not be negative, and is ", Scalar(epsilon));
  const Tensor* parameters[] = {optional_tensor(op, "the weight", weight), optional_tensor(op, "the bias", bias)};
  ScalarType computed = input.dtype;
  for (const Tensor* parameter : parameters) {
    if (parameter == nullptr) continue;
    check_device({op, input.device()}, impl_of(op, *parameter));
    check_floating(op, parameter->dtype());
    if (parameter->sizes() != shape) fail(op, "a parameter has sizes ", parameter->sizes(), " instead of ", shape);
    computed = promoteTypes(computed, parameter->dtype());
  }
  const auto dense = [&](const Tensor* parameter) {
    return parameter != nullptr ? parameter->to(computed).contiguous() : Tensor();
  };
  return normalise(op, kind, {}, self.to(computed), sizes.size() - shape.size(), sizes.size(),
                   {dense(parameters[0]), dense(parameters[1]), epsilon})
      .to(input.dtype);
}

Tensor pool(const Tensor& self, IntArrayRef size) {
  constexpr const char* kOp = "adaptive_avg_pool2d";
  // Windows of this many elements are better shared among threads, as a reduction does.
  constexpr int64_t kLargeWindow = 32;
  const TensorImpl& given = impl_of(kOp, self);
  check_floating(kOp, given.dtype);
  if (given.rank() != 3 && given.rank() != 4) fail(kOp, "it takes 3 or 4 dimensions, not ", given.sizes());
  if (size.size() != 2) fail(kOp, "the result needs a height and a width, not ", size);
  const int64_t height = self.size(-2);
  const int64_t width = self.size(-1);
  if (height == 0 || width == 0) fail(kOp, "the images of ", given.sizes(), " are empty");
  const Tensor images = given.rank() == 3 ? self.unsqueeze(0) : self;
  const Dims sizes{images.size(0), images.size(1), size[0], size[1]};
  const MemoryFormat format = given.rank() == 3 ? MemoryFormat::Contiguous : self.suggest_memory_format();
  Tensor result = allocate(kOp, sizes, dense_strides(kOp, sizes, format), given.dtype, given.device());

  if (result.numel() > 0 && height % size[0] == 0 && width % size[1] == 0 &&
      given.numel() / result.numel() >= kLargeWindow) {
    mean_out(result, images.unflatten(3, {size[1], -1}).unflatten(2, {size[0], -1}), {3, 5});
  } else if (result.numel() > 0) {
    checked_numel(kOp, {std::max(height, width), std::max(size[0], size[1])});
    math::Pooling pooling{given.data(), impl_of(kOp, result).data(), result.numel(), {}, {}, {}, {}};
    std::ranges::copy(images.sizes(), pooling.sizes);
    std::ranges::copy(images.strides(), pooling.strides);
    std::ranges::copy(sizes, pooling.result_sizes);
    std::ranges::copy(result.strides(), pooling.result_strides);
    const Site site{kOp, given.device()};
    backend(site).pool(site, given.dtype, pooling);
  }
  return given.rank() == 3 ? result.squeeze(0) : result;
}

}  // namespace

Tensor softmax(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return softmax_to("softmax", Normalisation::kSoftmax, {}, self, dim, dtype);
}
Tensor& softmax_out(Tensor& out, const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return written(out, softmax_to("softmax", Normalisation::kSoftmax, into(out), self, dim, dtype));
}
Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return softmax_to("log_softmax", Normalisation::kLogSoftmax, {}, self, dim, dtype);
}
Tensor& log_softmax_out(Tensor& out, const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return written(out, softmax_to("log_softmax", Normalisation::kLogSoftmax, into(out), self, dim, dtype));
}

Tensor layer_norm(const Tensor& input, IntArrayRef shape, const Operand& weight, const Operand& bias, double eps,
                  bool /*cudnn*/) {
  return standardise("layer_norm", Normalisation::kLayerNorm, input, shape, weight, bias, eps);
}
Tensor rms_norm(const Tensor& input, IntArrayRef shape, const Operand& weight, std::optional<double> eps) {
  const double usual = impl_of("rms_norm", input).dtype == kDouble ? 0x1p-52 : 0x1p-23;
  return standardise("rms_norm", Normalisation::kRmsNorm, input, shape, weight, {}, eps.value_or(usual));
}

Tensor adaptive_avg_pool2d(const Tensor& self, IntArrayRef size) { return pool(self, size); }
Tensor& adaptive_avg_pool2d_out(Tensor& out, const Tensor& self, IntArrayRef size) {
  return written(out, deliver("adaptive_avg_pool2d", into(out), pool(self, size)));
}

}  // namespace tensor
