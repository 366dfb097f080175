#pragma once

#include <optional>
#include <string_view>

#include "tensor/operand.h"

// Elementwise functions of one tensor. Each `name` comes with `name_`, which overwrites its operand, and
// `name_out`, which writes into `out`. Those that need a float give the default dtype for an integer or bool.
namespace tensor {

#define TENSOR_UNARY(name)                    \
  TENSOR_API Tensor name(const Tensor& self); \
  TENSOR_API Tensor& name##_(Tensor& self);   \
  TENSOR_API Tensor& name##_out(Tensor& out, const Tensor& self)

/// |x|.
TENSOR_UNARY(abs);
/// -x.
TENSOR_UNARY(neg);
/// -1, 0 or 1; 0 for NaN.
TENSOR_UNARY(sign);
/// 1 / x.
TENSOR_UNARY(reciprocal);
/// The square root.
TENSOR_UNARY(sqrt);
/// 1 / sqrt(x).
TENSOR_UNARY(rsqrt);
/// x * x.
TENSOR_UNARY(square);
/// e^x.
TENSOR_UNARY(exp);
/// 2^x.
TENSOR_UNARY(exp2);
/// e^x - 1, accurate near 0.
TENSOR_UNARY(expm1);
/// The natural logarithm.
TENSOR_UNARY(log);
/// The logarithm to base 2.
TENSOR_UNARY(log2);
/// The logarithm to base 10.
TENSOR_UNARY(log10);
/// log(1 + x), accurate near 0.
TENSOR_UNARY(log1p);
/// The sine of an angle in radians.
TENSOR_UNARY(sin);
/// The cosine.
TENSOR_UNARY(cos);
/// The tangent.
TENSOR_UNARY(tan);
/// The inverse sine.
TENSOR_UNARY(asin);
/// The inverse cosine.
TENSOR_UNARY(acos);
/// The inverse tangent.
TENSOR_UNARY(atan);
/// The hyperbolic sine.
TENSOR_UNARY(sinh);
/// The hyperbolic cosine.
TENSOR_UNARY(cosh);
/// The hyperbolic tangent.
TENSOR_UNARY(tanh);
/// The error function.
TENSOR_UNARY(erf);
/// The inverse error function.
TENSOR_UNARY(erfinv);
/// 1 / (1 + e^-x).
TENSOR_UNARY(sigmoid);
/// Rounds down.
TENSOR_UNARY(floor);
/// Rounds up.
TENSOR_UNARY(ceil);
/// Rounds to the nearest integer, and halves to the even one.
TENSOR_UNARY(round);
/// The same to a number of decimal places, which may be negative, by scaling a float up and down again.
TENSOR_API Tensor round(const Tensor& self, int64_t decimals);
TENSOR_API Tensor& round_(Tensor& self, int64_t decimals);
TENSOR_API Tensor& round_out(Tensor& out, const Tensor& self, int64_t decimals);
/// Rounds toward zero.
TENSOR_UNARY(trunc);
/// x - trunc(x).
TENSOR_UNARY(frac);
/// x == 0, as bool.
TENSOR_UNARY(logical_not);
/// ~x for integers, !x for bool.
TENSOR_UNARY(bitwise_not);
/// max(x, 0).
TENSOR_UNARY(relu);
/// x * sigmoid(x).
TENSOR_UNARY(silu);

#undef TENSOR_UNARY

/// Whether x is NaN.
TENSOR_API Tensor isnan(const Tensor& self);
/// Whether x is either infinity.
TENSOR_API Tensor isinf(const Tensor& self);
/// Whether x is neither NaN nor infinite.
TENSOR_API Tensor isfinite(const Tensor& self);

/// log(x / (1 - x)), after clamping x to [eps, 1 - eps] if `eps` is given.
TENSOR_API Tensor logit(const Tensor& self, std::optional<double> eps = {});
TENSOR_API Tensor& logit_(Tensor& self, std::optional<double> eps = {});
TENSOR_API Tensor& logit_out(Tensor& out, const Tensor& self, std::optional<double> eps = {});

/// Replaces NaN and the infinities, by default with 0 and the dtype's greatest and least finite values.
TENSOR_API Tensor nan_to_num(const Tensor& self, std::optional<double> nan = {}, std::optional<double> posinf = {},
                             std::optional<double> neginf = {});
TENSOR_API Tensor& nan_to_num_(Tensor& self, std::optional<double> nan = {}, std::optional<double> posinf = {},
                               std::optional<double> neginf = {});
TENSOR_API Tensor& nan_to_num_out(Tensor& out, const Tensor& self, std::optional<double> nan = {},
                                  std::optional<double> posinf = {}, std::optional<double> neginf = {});

/// x where it is positive, otherwise x * negative_slope.
TENSOR_API Tensor leaky_relu(const Tensor& self, const Scalar& negative_slope = 0.01);
TENSOR_API Tensor& leaky_relu_(Tensor& self, const Scalar& negative_slope = 0.01);
TENSOR_API Tensor& leaky_relu_out(Tensor& out, const Tensor& self, const Scalar& negative_slope = 0.01);

/// x times the normal distribution function at x; `approximate` is "none" or "tanh".
TENSOR_API Tensor gelu(const Tensor& self, std::string_view approximate = "none");
TENSOR_API Tensor& gelu_(Tensor& self, std::string_view approximate = "none");
TENSOR_API Tensor& gelu_out(Tensor& out, const Tensor& self, std::string_view approximate = "none");

namespace detail {

#define TENSOR_UNARY_METHODS(name)                             \
  Self name() const { TENSOR_FORWARD(name, self()); }          \
  Self& name##_() const { TENSOR_FORWARD(name##_, target()); } \
  static_assert(true)

template <class Self>
class UnaryMethods : public Methods<Self, UnaryMethods<Self>> {
  TENSOR_METHODS_OF(UnaryMethods)
  TENSOR_UNARY_METHODS(abs);
  TENSOR_UNARY_METHODS(neg);
  TENSOR_UNARY_METHODS(sign);
  TENSOR_UNARY_METHODS(reciprocal);
  TENSOR_UNARY_METHODS(sqrt);
  TENSOR_UNARY_METHODS(rsqrt);
  TENSOR_UNARY_METHODS(square);
  TENSOR_UNARY_METHODS(exp);
  TENSOR_UNARY_METHODS(exp2);
  TENSOR_UNARY_METHODS(expm1);
  TENSOR_UNARY_METHODS(log);
  TENSOR_UNARY_METHODS(log2);
  TENSOR_UNARY_METHODS(log10);
  TENSOR_UNARY_METHODS(log1p);
  TENSOR_UNARY_METHODS(sin);
  TENSOR_UNARY_METHODS(cos);
  TENSOR_UNARY_METHODS(tan);
  TENSOR_UNARY_METHODS(asin);
  TENSOR_UNARY_METHODS(acos);
  TENSOR_UNARY_METHODS(atan);
  TENSOR_UNARY_METHODS(sinh);
  TENSOR_UNARY_METHODS(cosh);
  TENSOR_UNARY_METHODS(tanh);
  TENSOR_UNARY_METHODS(erf);
  TENSOR_UNARY_METHODS(erfinv);
  TENSOR_UNARY_METHODS(sigmoid);
  TENSOR_UNARY_METHODS(floor);
  TENSOR_UNARY_METHODS(ceil);
  TENSOR_UNARY_METHODS(round);
  Self round(int64_t decimals) const { TENSOR_FORWARD(round, self(), decimals); }
  Self& round_(int64_t decimals) const { TENSOR_FORWARD(round_, target(), decimals); }
  TENSOR_UNARY_METHODS(trunc);
  TENSOR_UNARY_METHODS(frac);
  TENSOR_UNARY_METHODS(logical_not);
  TENSOR_UNARY_METHODS(bitwise_not);
  TENSOR_UNARY_METHODS(relu);
  TENSOR_UNARY_METHODS(silu);

  Self isnan() const { TENSOR_FORWARD(isnan, self()); }
  Self isinf() const { TENSOR_FORWARD(isinf, self()); }
  Self isfinite() const { TENSOR_FORWARD(isfinite, self()); }
  Self logit(std::optional<double> eps = {}) const { TENSOR_FORWARD(logit, self(), eps); }
  Self& logit_(std::optional<double> eps = {}) const { TENSOR_FORWARD(logit_, target(), eps); }
  Self nan_to_num(std::optional<double> nan = {}, std::optional<double> posinf = {},
                  std::optional<double> neginf = {}) const {
    TENSOR_FORWARD(nan_to_num, self(), nan, posinf, neginf);
  }
  Self& nan_to_num_(std::optional<double> nan = {}, std::optional<double> posinf = {},
                    std::optional<double> neginf = {}) const {
    TENSOR_FORWARD(nan_to_num_, target(), nan, posinf, neginf);
  }
};

#undef TENSOR_UNARY_METHODS

}  // namespace detail
}  // namespace tensor
