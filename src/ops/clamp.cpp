#include "src/core/scalar.h"
#include "src/ops/map.h"

namespace tensor {
namespace {

bool is_given(const Operand& bound) { return bound.is_tensor() ? bound.tensor().defined() : bound.is_number(); }

/// A number beyond the end of an integer dtype limits nothing on its own side, and is an error on the other.
Operand usable_bound(const char* op, const Operand& bound, ScalarType dtype, math::End side) {
  if (!bound.is_number() || !isIntegralType(dtype, /*include_bool=*/false)) return bound;
  const int64_t highest = dtype == kByte ? UINT8_MAX : INT64_MAX >> (64 - 8 * elementSize(dtype));
  const int64_t lowest = dtype == kByte ? 0 : -highest - 1;
  const int64_t value = bound.number().toLong();
  if (side == math::End::kLeast ? value > highest : value < lowest)
    fail(op, "the bound ", value, " does not fit ", dtype);
  return std::clamp(value, lowest, highest);
}

Tensor clamp_to(const char* op, Destination destination, const Operand& self, const Operand& min, const Operand& max) {
  if (!is_given(min) && !is_given(max)) fail(op, "needs at least one bound");
  const ScalarType dtype = promote(op, {self, is_given(min) ? min : self, is_given(max) ? max : self});
  const Operand low = usable_bound(op, min, dtype, math::End::kLeast);
  const Operand high = usable_bound(op, max, dtype, math::End::kGreatest);
  if (!is_given(max)) return run({op, math::kFunction<math::Maximum>, {self, low}}, destination);
  if (!is_given(min)) return run({op, math::kFunction<math::Minimum>, {self, high}}, destination);
  return run({op, math::kFunction<math::Clamp>, {self, low, high}}, destination);
}

Tensor clamp_min_to(Destination destination, const Operand& a, const Operand& b) {
  return clamp_to("clamp_min", destination, a, b, {});
}

Tensor clamp_max_to(Destination destination, const Operand& a, const Operand& b) {
  return clamp_to("clamp_max", destination, a, {}, b);
}

}  // namespace

Tensor clamp(const Tensor& self, const Operand& min, const Operand& max) {
  return clamp_to("clamp", {}, self, min, max);
}
Tensor& clamp_(Tensor& self, const Operand& min, const Operand& max) {
  return written(self, clamp_to("clamp", in_place(self), self, min, max));
}
Tensor& clamp_out(Tensor& out, const Tensor& self, const Operand& min, const Operand& max) {
  return written(out, clamp_to("clamp", into(out), self, min, max));
}

Tensor clamp_min(const Operand& a, const Operand& b) { return clamp_min_to({}, a, b); }
Tensor& clamp_min_(Tensor& a, const Operand& b) { return written(a, clamp_min_to(in_place(a), a, b)); }
Tensor& clamp_min_out(Tensor& out, const Operand& a, const Operand& b) {
  return written(out, clamp_min_to(into(out), a, b));
}

Tensor clamp_max(const Operand& a, const Operand& b) { return clamp_max_to({}, a, b); }
Tensor& clamp_max_(Tensor& a, const Operand& b) { return written(a, clamp_max_to(in_place(a), a, b)); }
Tensor& clamp_max_out(Tensor& out, const Operand& a, const Operand& b) {
  return written(out, clamp_max_to(into(out), a, b));
}

}  // namespace tensor
