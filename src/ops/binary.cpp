#include "src/core/scalar.h"
#include "src/ops/map.h"

namespace tensor {
namespace {

using Operands = ArrayRef<Operand>;

template <class Plain, class Scaled>
Tensor combine_scaled(Destination destination, const Operand& a, const Operand& b, const Scalar& alpha) {
  if (alpha.toDouble() == 1) return map<Plain>(destination, {a, b});
  check_factor(Plain::kRule.name, alpha, promote(Plain::kRule.name, {a, b}));
  return map<Scaled>(destination, {a, b}, alpha);
}

Tensor add_to(Destination destination, const Operand& a, const Operand& b, const Scalar& alpha) {
  return combine_scaled<math::Add, math::AddScaled>(destination, a, b, alpha);
}

Tensor sub_to(Destination destination, const Operand& a, const Operand& b, const Scalar& alpha) {
  if (promote("sub", a) == kBool || promote("sub", b) == kBool) {
    fail("sub", "bool is not supported; use logical_xor, or logical_not to invert a mask");
  }
  return combine_scaled<math::Sub, math::SubScaled>(destination, a, b, alpha);
}

/// A divisor that is a number can be refused before anything is written.
template <class Function>
Tensor divide(Destination destination, Operands operands, const char* op = Function::kRule.name) {
  const ScalarType dtype = promote(op, operands);
  if (isIntegralType(dtype, /*include_bool=*/false) && operands[1].is_number() &&
      compute_number(operands[1].number(), dtype).template as<int64_t>() == 0) {
    fail(op, "cannot divide by ", operands[1].number(), ", which is 0 as ", dtype);
  }
  return run({op, math::kFunction<Function>, operands}, destination);
}

Tensor div_to(Destination destination, const Operand& a, const Operand& b, RoundingMode mode) {
  if (!mode) return map<math::Div>(destination, {a, b});
  if (*mode == "trunc") return divide<math::DivTrunc>(destination, {a, b}, "div");
  if (*mode == "floor") return divide<math::DivFloor>(destination, {a, b}, "div");
  fail("div", "rounding_mode is '", *mode, "', not 'trunc' or 'floor'");
}

/// A cheaper function that is pow for this exponent, special values included, or null.
const math::FunctionInfo* fixed_power(double exponent, ScalarType dtype) {
  if (exponent == 2) return &math::kFunction<math::Square>;
  if (!isFloatingType(dtype)) return nullptr;
  if (exponent == 3) return &math::kFunction<math::Cube>;
  if (exponent == 0.5) return &math::kFunction<math::PowHalf>;
  return exponent == -1 ? &math::kFunction<math::Reciprocal> : nullptr;
}

Tensor power(Destination destination, Operands operands) {
  if (operands[1].is_number()) {
    const ScalarType dtype = promote("pow", operands);
    const Scalar& exponent = operands[1].number();
    if (!isFloatingType(dtype) && exponent.toDouble() < 0)
      fail("pow", "cannot raise ", dtype, " to the power ", exponent);
    check_fits("pow", exponent, dtype);
    if (const math::FunctionInfo* function = fixed_power(exponent.toDouble(), dtype)) {
      return run({"pow", *function, operands[0], {}, dtype}, destination);
    }
  }
  // ATen makes the powers of a number contiguous.
  return run(
      {.op = "pow", .function = math::kFunction<math::Pow>, .inputs = operands, .contiguous = operands[0].is_number()},
      destination);
}

/// A count that is a number must not wrap into the width on its way to a narrow dtype.
template <class Function>
Tensor shift(Destination destination, Operands operands) {
  constexpr int64_t kOutsideEveryWidth = 64;
  const Operand& count = operands[1];
  const bool outside = count.is_number() && !count.number().isFloatingPoint() &&
                       (count.number().toLong() < 0 || count.number().toLong() > kOutsideEveryWidth);
  return map<Function>(destination, {operands[0], outside ? Operand(kOutsideEveryWidth) : count});
}

}  // namespace

#define TENSOR_BINARY(name, body)                                                                \
  Tensor name(const Operand& a, const Operand& b) { return body({}, {a, b}); }                   \
  Tensor& name##_(Tensor& a, const Operand& b) { return written(a, body(in_place(a), {a, b})); } \
  Tensor& name##_out(Tensor& out, const Operand& a, const Operand& b) {                          \
    return written(out, body(into(out), {a, b}));                                                \
  }                                                                                              \
  static_assert(true)

TENSOR_BINARY(mul, map<math::Mul>);
TENSOR_BINARY(div, map<math::Div>);
TENSOR_BINARY(atan2, map<math::Atan2>);
TENSOR_BINARY(hypot, map<math::Hypot>);
TENSOR_BINARY(maximum, map<math::Maximum>);
TENSOR_BINARY(minimum, map<math::Minimum>);
TENSOR_BINARY(eq, map<math::Eq>);
TENSOR_BINARY(ne, map<math::Ne>);
TENSOR_BINARY(lt, map<math::Lt>);
TENSOR_BINARY(le, map<math::Le>);
TENSOR_BINARY(gt, map<math::Gt>);
TENSOR_BINARY(ge, map<math::Ge>);
TENSOR_BINARY(logical_and, map<math::LogicalAnd>);
TENSOR_BINARY(logical_or, map<math::LogicalOr>);
TENSOR_BINARY(logical_xor, map<math::LogicalXor>);
TENSOR_BINARY(bitwise_and, map<math::BitwiseAnd>);
TENSOR_BINARY(bitwise_or, map<math::BitwiseOr>);
TENSOR_BINARY(bitwise_xor, map<math::BitwiseXor>);
TENSOR_BINARY(floor_divide, divide<math::DivFloor>);
TENSOR_BINARY(fmod, divide<math::Fmod>);
TENSOR_BINARY(remainder, divide<math::Remainder>);
TENSOR_BINARY(pow, power);
TENSOR_BINARY(bitwise_left_shift, shift<math::LeftShift>);
TENSOR_BINARY(bitwise_right_shift, shift<math::RightShift>);

Tensor add(const Operand& a, const Operand& b, const Scalar& alpha) { return add_to({}, a, b, alpha); }
Tensor& add_(Tensor& a, const Operand& b, const Scalar& alpha) { return written(a, add_to(in_place(a), a, b, alpha)); }
Tensor& add_out(Tensor& out, const Operand& a, const Operand& b, const Scalar& alpha) {
  return written(out, add_to(into(out), a, b, alpha));
}

Tensor sub(const Operand& a, const Operand& b, const Scalar& alpha) { return sub_to({}, a, b, alpha); }
Tensor& sub_(Tensor& a, const Operand& b, const Scalar& alpha) { return written(a, sub_to(in_place(a), a, b, alpha)); }
Tensor& sub_out(Tensor& out, const Operand& a, const Operand& b, const Scalar& alpha) {
  return written(out, sub_to(into(out), a, b, alpha));
}

Tensor div(const Operand& a, const Operand& b, RoundingMode rounding_mode) { return div_to({}, a, b, rounding_mode); }
Tensor& div_(Tensor& a, const Operand& b, RoundingMode rounding_mode) {
  return written(a, div_to(in_place(a), a, b, rounding_mode));
}
Tensor& div_out(Tensor& out, const Operand& a, const Operand& b, RoundingMode rounding_mode) {
  return written(out, div_to(into(out), a, b, rounding_mode));
}

Tensor isclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  const ScalarType dtype = description_of("isclose", a).dtype;
  check_same_dtype("isclose", dtype, description_of("isclose", b).dtype);
  if (!(rtol >= 0 && atol >= 0)) fail("isclose", "rtol and atol must be at least 0, but are ", rtol, " and ", atol);
  return run({"isclose",
              math::kFunction<math::IsClose>,
              {a, b},
              {rtol, atol, equal_nan},
              isFloatingType(dtype) ? dtype : kDouble},
             {});
}

}  // namespace tensor
