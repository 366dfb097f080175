#include <cmath>
#include <limits>

#include "src/ops/map.h"

namespace tensor {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor square_to(Destination destination, const Tensor& self) {
  return run({"square", math::kFunction<math::Square>, {self}, {}, promote("square", {self, 2})}, destination);
}

/// A test that tells floats apart, and whose answer for every other dtype is `otherwise`.
template <class Function>
Tensor classify(const Tensor& self, bool otherwise) {
  if (!isFloatingType(description_of(Function::kRule.name, self).dtype)) return full_like(self, otherwise, kBool);
  return map<Function>({}, {self});
}

Tensor logit_to(Destination destination, const Tensor& self, std::optional<double> eps) {
  const bool clamps = eps && *eps >= 0;
  return map<math::Logit>(destination, {self}, {clamps ? *eps : -kInfinity, clamps ? 1 - *eps : kInfinity});
}

Tensor nan_to_num_to(Destination destination, const Tensor& self, std::optional<double> nan,
                     std::optional<double> posinf, std::optional<double> neginf) {
  double largest = 0;
  math::dispatch(description_of("nan_to_num", self).dtype, [&]<class T>() {
    if constexpr (isFloatingType(math::kDtypeOf<T>)) largest = std::numeric_limits<T>::max();
  });
  return map<math::NanToNum>(destination, {self},
                             {nan.value_or(0), posinf.value_or(largest), neginf.value_or(-largest)});
}

Tensor round_to(Destination destination, const Tensor& self, int64_t decimals) {
  if (decimals == 0) return map<math::Round>(destination, {self});
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return map<math::RoundToDecimals>(destination, {self}, {decimals > 0 ? scale : 1, decimals > 0 ? 1 : scale});
}

Tensor leaky_relu_to(Destination destination, const Tensor& self, const Scalar& negative_slope) {
  return map<math::LeakyRelu>(destination, {self}, negative_slope);
}

Tensor gelu_to(Destination destination, const Tensor& self, std::string_view approximate) {
  if (approximate == "none") return map<math::Gelu>(destination, {self});
  if (approximate == "tanh") return map<math::GeluTanh>(destination, {self});
  fail("gelu", "approximate is '", approximate, "', not 'none' or 'tanh'");
}

}  // namespace

#define TENSOR_UNARY(name, body)                                                                        \
  Tensor name(const Tensor& self) { return body({}, {self}); }                                          \
  Tensor& name##_(Tensor& self) { return written(self, body(in_place(self), {self})); }                 \
  Tensor& name##_out(Tensor& out, const Tensor& self) { return written(out, body(into(out), {self})); } \
  static_assert(true)

TENSOR_UNARY(abs, map<math::Abs>);
TENSOR_UNARY(neg, map<math::Neg>);
TENSOR_UNARY(sign, map<math::Sign>);
TENSOR_UNARY(reciprocal, map<math::Reciprocal>);
TENSOR_UNARY(sqrt, map<math::Sqrt>);
TENSOR_UNARY(rsqrt, map<math::Rsqrt>);
TENSOR_UNARY(exp, map<math::Exp>);
TENSOR_UNARY(exp2, map<math::Exp2>);
TENSOR_UNARY(expm1, map<math::Expm1>);
TENSOR_UNARY(log, map<math::Log>);
TENSOR_UNARY(log2, map<math::Log2>);
TENSOR_UNARY(log10, map<math::Log10>);
TENSOR_UNARY(log1p, map<math::Log1p>);
TENSOR_UNARY(sin, map<math::Sin>);
TENSOR_UNARY(cos, map<math::Cos>);
TENSOR_UNARY(tan, map<math::Tan>);
TENSOR_UNARY(asin, map<math::Asin>);
TENSOR_UNARY(acos, map<math::Acos>);
TENSOR_UNARY(atan, map<math::Atan>);
TENSOR_UNARY(sinh, map<math::Sinh>);
TENSOR_UNARY(cosh, map<math::Cosh>);
TENSOR_UNARY(tanh, map<math::Tanh>);
TENSOR_UNARY(erf, map<math::Erf>);
TENSOR_UNARY(erfinv, map<math::Erfinv>);
TENSOR_UNARY(sigmoid, map<math::Sigmoid>);
TENSOR_UNARY(floor, map<math::Floor>);
TENSOR_UNARY(ceil, map<math::Ceil>);
TENSOR_UNARY(round, map<math::Round>);
TENSOR_UNARY(trunc, map<math::Trunc>);
TENSOR_UNARY(frac, map<math::Frac>);
TENSOR_UNARY(logical_not, map<math::LogicalNot>);
TENSOR_UNARY(bitwise_not, map<math::BitwiseNot>);
TENSOR_UNARY(relu, map<math::Relu>);
TENSOR_UNARY(silu, map<math::Silu>);
TENSOR_UNARY(square, square_to);

Tensor isnan(const Tensor& self) { return classify<math::IsNan>(self, false); }
Tensor isinf(const Tensor& self) { return classify<math::IsInf>(self, false); }
Tensor isfinite(const Tensor& self) { return classify<math::IsFinite>(self, true); }

Tensor round(const Tensor& self, int64_t decimals) { return round_to({}, self, decimals); }
Tensor& round_(Tensor& self, int64_t decimals) { return written(self, round_to(in_place(self), self, decimals)); }
Tensor& round_out(Tensor& out, const Tensor& self, int64_t decimals) {
  return written(out, round_to(into(out), self, decimals));
}

Tensor logit(const Tensor& self, std::optional<double> eps) { return logit_to({}, self, eps); }
Tensor& logit_(Tensor& self, std::optional<double> eps) { return written(self, logit_to(in_place(self), self, eps)); }
Tensor& logit_out(Tensor& out, const Tensor& self, std::optional<double> eps) {
  return written(out, logit_to(into(out), self, eps));
}

Tensor nan_to_num(const Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  return nan_to_num_to({}, self, nan, posinf, neginf);
}
Tensor& nan_to_num_(Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                    std::optional<double> neginf) {
  return written(self, nan_to_num_to(in_place(self), self, nan, posinf, neginf));
}
Tensor& nan_to_num_out(Tensor& out, const Tensor& self, std::optional<double> nan, std::optional<double> posinf,
                       std::optional<double> neginf) {
  return written(out, nan_to_num_to(into(out), self, nan, posinf, neginf));
}

Tensor leaky_relu(const Tensor& self, const Scalar& negative_slope) { return leaky_relu_to({}, self, negative_slope); }
Tensor& leaky_relu_(Tensor& self, const Scalar& negative_slope) {
  return written(self, leaky_relu_to(in_place(self), self, negative_slope));
}
Tensor& leaky_relu_out(Tensor& out, const Tensor& self, const Scalar& negative_slope) {
  return written(out, leaky_relu_to(into(out), self, negative_slope));
}

Tensor gelu(const Tensor& self, std::string_view approximate) { return gelu_to({}, self, approximate); }
Tensor& gelu_(Tensor& self, std::string_view approximate) {
  return written(self, gelu_to(in_place(self), self, approximate));
}
Tensor& gelu_out(Tensor& out, const Tensor& self, std::string_view approximate) {
  return written(out, gelu_to(into(out), self, approximate));
}

}  // namespace tensor
