#pragma once

#include <optional>
#include <string_view>

#include "tensor/operand.h"

// Elementwise functions of two operands, which broadcast against each other and combine in `result_type(a, b)`.
// Each `name` comes with `name_`, which overwrites `a`, and `name_out`, which writes into `out`.
namespace tensor {

#define TENSOR_BINARY(name)                                   \
  TENSOR_API Tensor name(const Operand& a, const Operand& b); \
  TENSOR_API Tensor& name##_(Tensor& a, const Operand& b);    \
  TENSOR_API Tensor& name##_out(Tensor& out, const Operand& a, const Operand& b)

/// a * b.
TENSOR_BINARY(mul);
/// a / b, in a float type.
TENSOR_BINARY(div);
/// a / b rounded down.
TENSOR_BINARY(floor_divide);
/// a to the power b. An integer to a negative integer power is 0 unless it is 1 or -1; a negative number as that power
/// throws.
TENSOR_BINARY(pow);
/// The remainder with the sign of a, as C's.
TENSOR_BINARY(fmod);
/// The remainder with the sign of b, as Python's.
TENSOR_BINARY(remainder);
/// The angle of the point (b, a).
TENSOR_BINARY(atan2);
/// sqrt(a^2 + b^2) without overflow on the way.
TENSOR_BINARY(hypot);
/// The greater; NaN if either is.
TENSOR_BINARY(maximum);
/// The lesser; NaN if either is.
TENSOR_BINARY(minimum);
/// a == b, as bool.
TENSOR_BINARY(eq);
/// a != b.
TENSOR_BINARY(ne);
/// a < b.
TENSOR_BINARY(lt);
/// a <= b.
TENSOR_BINARY(le);
/// a > b.
TENSOR_BINARY(gt);
/// a >= b.
TENSOR_BINARY(ge);
/// Whether both are non-zero.
TENSOR_BINARY(logical_and);
/// Whether either is non-zero.
TENSOR_BINARY(logical_or);
/// Whether exactly one is non-zero.
TENSOR_BINARY(logical_xor);
/// a & b.
TENSOR_BINARY(bitwise_and);
/// a | b.
TENSOR_BINARY(bitwise_or);
/// a ^ b.
TENSOR_BINARY(bitwise_xor);
/// a << b; 0 for a count outside the width.
TENSOR_BINARY(bitwise_left_shift);
/// a >> b; 0, or -1 for a negative a, for a count outside the width.
TENSOR_BINARY(bitwise_right_shift);
/// a, raised to at least b.
TENSOR_BINARY(clamp_min);
/// a, lowered to at most b.
TENSOR_BINARY(clamp_max);

#undef TENSOR_BINARY

/// a + alpha * b.
TENSOR_API Tensor add(const Operand& a, const Operand& b, const Scalar& alpha = 1);
TENSOR_API Tensor& add_(Tensor& a, const Operand& b, const Scalar& alpha = 1);
TENSOR_API Tensor& add_out(Tensor& out, const Operand& a, const Operand& b, const Scalar& alpha = 1);

/// a - alpha * b.
TENSOR_API Tensor sub(const Operand& a, const Operand& b, const Scalar& alpha = 1);
TENSOR_API Tensor& sub_(Tensor& a, const Operand& b, const Scalar& alpha = 1);
TENSOR_API Tensor& sub_out(Tensor& out, const Operand& a, const Operand& b, const Scalar& alpha = 1);

/// "trunc", "floor", or nothing for true division.
using RoundingMode = std::optional<std::string_view>;

/// a / b, rounded to an integer as `rounding_mode` says.
TENSOR_API Tensor div(const Operand& a, const Operand& b, RoundingMode rounding_mode);
TENSOR_API Tensor& div_(Tensor& a, const Operand& b, RoundingMode rounding_mode);
TENSOR_API Tensor& div_out(Tensor& out, const Operand& a, const Operand& b, RoundingMode rounding_mode);

/// Whether a == b, or both are finite and |a - b| <= atol + rtol * |b|. The dtypes must match.
TENSOR_API Tensor isclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
                          bool equal_nan = false);

namespace detail {

#define TENSOR_BINARY_METHODS(name)                                               \
  Self name(const Operand& b) const { TENSOR_FORWARD(name, self(), b); }          \
  Self& name##_(const Operand& b) const { TENSOR_FORWARD(name##_, target(), b); } \
  static_assert(true)

template <class Self>
class BinaryMethods : public Methods<Self, BinaryMethods<Self>> {
  TENSOR_METHODS_OF(BinaryMethods)
  TENSOR_BINARY_METHODS(mul);
  TENSOR_BINARY_METHODS(div);
  TENSOR_BINARY_METHODS(floor_divide);
  TENSOR_BINARY_METHODS(pow);
  TENSOR_BINARY_METHODS(fmod);
  TENSOR_BINARY_METHODS(remainder);
  TENSOR_BINARY_METHODS(atan2);
  TENSOR_BINARY_METHODS(hypot);
  TENSOR_BINARY_METHODS(maximum);
  TENSOR_BINARY_METHODS(minimum);
  TENSOR_BINARY_METHODS(eq);
  TENSOR_BINARY_METHODS(ne);
  TENSOR_BINARY_METHODS(lt);
  TENSOR_BINARY_METHODS(le);
  TENSOR_BINARY_METHODS(gt);
  TENSOR_BINARY_METHODS(ge);
  TENSOR_BINARY_METHODS(logical_and);
  TENSOR_BINARY_METHODS(logical_or);
  TENSOR_BINARY_METHODS(logical_xor);
  TENSOR_BINARY_METHODS(bitwise_and);
  TENSOR_BINARY_METHODS(bitwise_or);
  TENSOR_BINARY_METHODS(bitwise_xor);
  TENSOR_BINARY_METHODS(bitwise_left_shift);
  TENSOR_BINARY_METHODS(bitwise_right_shift);
  TENSOR_BINARY_METHODS(clamp_min);
  TENSOR_BINARY_METHODS(clamp_max);

  Self add(const Operand& b, const Scalar& alpha = 1) const { TENSOR_FORWARD(add, self(), b, alpha); }
  Self& add_(const Operand& b, const Scalar& alpha = 1) const { TENSOR_FORWARD(add_, target(), b, alpha); }
  Self sub(const Operand& b, const Scalar& alpha = 1) const { TENSOR_FORWARD(sub, self(), b, alpha); }
  Self& sub_(const Operand& b, const Scalar& alpha = 1) const { TENSOR_FORWARD(sub_, target(), b, alpha); }
  Self div(const Operand& b, RoundingMode rounding_mode) const { TENSOR_FORWARD(div, self(), b, rounding_mode); }
  Self& div_(const Operand& b, RoundingMode rounding_mode) const { TENSOR_FORWARD(div_, target(), b, rounding_mode); }
  Self isclose(const Self& b, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const {
    TENSOR_FORWARD(isclose, self(), b, rtol, atol, equal_nan);
  }
};

#undef TENSOR_BINARY_METHODS

}  // namespace detail
}  // namespace tensor
