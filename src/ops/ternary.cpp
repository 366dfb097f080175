#include "src/core/scalar.h"
#include "src/ops/map.h"
#include "src/ops/mask.h"

namespace tensor {
namespace {

Tensor where_to(Destination destination, const Tensor& condition, const Operand& a, const Operand& b) {
  if (const TensorImpl& given = description_of("where", condition); given.dtype == kByte)
    return where_to(destination, given.is_pending() ? condition.to(kBool) : condition.view(kBool), a, b);
  check_mask("where", condition);
  return map<math::Where>(destination, {condition, a, b});
}

Tensor masked_fill_to(Destination destination, const Tensor& self, const Tensor& mask, const Operand& value) {
  constexpr const char* kOp = "masked_fill";
  const ScalarType dtype = description_of(kOp, self).dtype;
  check_mask(kOp, mask);
  const bool narrows = !canCast(promote(kOp, value), dtype);
  if (value.is_number()) check_fits(kOp, value.number(), dtype);
  Tensor converted;
  if (value.is_tensor()) {
    if (value.tensor().dim() != 0) fail(kOp, "the value must be 0-dimensional, but has sizes ", value.tensor().sizes());
    converted = narrows ? value.tensor().to(dtype) : value.tensor();
  }
  return run({kOp,
              math::kFunction<math::Where>,
              {mask, value.is_tensor() ? converted : value, self},
              {},
              dtype,
              {},
              /*contiguous=*/true},
             destination);
}

Tensor lerp_to(Destination destination, const Tensor& start, const Tensor& end, const Operand& weight) {
  const ScalarType dtype = description_of("lerp", start).dtype;
  check_same_dtype("lerp", dtype, description_of("lerp", end).dtype);
  check_floating("lerp", dtype);
  return map<math::Lerp>(destination, {start, end, weight});
}

Tensor addcmul_to(Destination destination, const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value) {
  const ScalarType dtype = promote("addcmul", {self, a, b});
  check_fits("addcmul", value, math::compute_dtype(dtype));
  return map<math::Addcmul>(destination, {self, a, b}, value);
}

Tensor addcdiv_to(Destination destination, const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value) {
  if (!isFloatingType(promote("addcdiv", {a, b})))
    fail("addcdiv", "cannot divide ", a.dtype(), " by ", b.dtype(), "; convert one to a float");
  return map<math::Addcdiv>(destination, {self, a, b}, value);
}

}  // namespace

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) { return where_to({}, condition, a, b); }
Tensor& where_out(Tensor& out, const Tensor& condition, const Operand& a, const Operand& b) {
  return written(out, where_to(into(out), condition, a, b));
}

Tensor masked_fill(const Tensor& self, const Tensor& mask, const Operand& value) {
  return masked_fill_to({}, self, mask, value);
}
Tensor& masked_fill_(Tensor& self, const Tensor& mask, const Operand& value) {
  return written(self, masked_fill_to(in_place(self), self, mask, value));
}
Tensor& masked_fill_out(Tensor& out, const Tensor& self, const Tensor& mask, const Operand& value) {
  return written(out, masked_fill_to(into(out), self, mask, value));
}

Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) { return lerp_to({}, start, end, weight); }
Tensor& lerp_(Tensor& start, const Tensor& end, const Operand& weight) {
  return written(start, lerp_to(in_place(start), start, end, weight));
}
Tensor& lerp_out(Tensor& out, const Tensor& start, const Tensor& end, const Operand& weight) {
  return written(out, lerp_to(into(out), start, end, weight));
}

Tensor addcmul(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value) {
  return addcmul_to({}, self, a, b, value);
}
Tensor& addcmul_(Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value) {
  return written(self, addcmul_to(in_place(self), self, a, b, value));
}
Tensor& addcmul_out(Tensor& out, const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value) {
  return written(out, addcmul_to(into(out), self, a, b, value));
}

Tensor addcdiv(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value) {
  return addcdiv_to({}, self, a, b, value);
}
Tensor& addcdiv_(Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value) {
  return written(self, addcdiv_to(in_place(self), self, a, b, value));
}
Tensor& addcdiv_out(Tensor& out, const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value) {
  return written(out, addcdiv_to(into(out), self, a, b, value));
}

}  // namespace tensor
