#include <cmath>

#include "src/ops/reduction.h"

namespace tensor {
namespace {

/// The dtype that the caller asks for, by argument or by `out`, or else `fallback`.
ScalarType requested_dtype(const char* op, Destination destination, std::optional<ScalarType> dtype,
                           ScalarType fallback) {
  return dtype ? *dtype : dtype_of(op, destination).value_or(fallback);
}

/// `self` converted to `dtype`, or as it is if the reducer's wide accumulator makes that conversion needless.
template <class Reducer>
Tensor as_input(const Tensor& self, ScalarType dtype) {
  const ScalarType own = self.dtype();
  const bool widens = elementSize(own) < elementSize(dtype);
  // Integers wrap alike before and after the reduction, but a product that should be a float must not wrap at all.
  const bool needless = isFloatingType(dtype) ? widens && (isFloatingType(own) || std::is_same_v<Reducer, math::Sum>)
                                              : !isFloatingType(own) && dtype != kBool;
  return needless ? self : self.to(dtype);
}

template <class Reducer>
Tensor total(const char* op, Destination destination, const Tensor& self, OptionalIntArrayRef dims, bool keepdim,
             std::optional<ScalarType> dtype, int identity) {
  const Reduction reduction(op, self, *dims, keepdim);
  const ScalarType result = requested_dtype(op, destination, dtype, self.is_floating_point() ? self.dtype() : kLong);
  return reduction.run<Reducer>(as_input<Reducer>(self, result), {destination, result, identity});
}

Tensor sum_to(Destination destination, const Tensor& self, OptionalIntArrayRef dims, bool keepdim,
              std::optional<ScalarType> dtype) {
  return total<math::Sum>("sum", destination, self, dims, keepdim, dtype, 0);
}

Tensor prod_to(Destination destination, const Tensor& self, OptionalIntArrayRef dims, bool keepdim,
               std::optional<ScalarType> dtype) {
  return total<math::Product>("prod", destination, self, dims, keepdim, dtype, 1);
}

Tensor mean_to(Destination destination, const Tensor& self, OptionalIntArrayRef dims, bool keepdim,
               std::optional<ScalarType> dtype) {
  const Reduction reduction("mean", self, *dims, keepdim);
  const ScalarType result = requested_dtype("mean", destination, dtype, self.dtype());
  if (!isFloatingType(result)) fail("mean", result, " is not supported; ask for a float dtype");
  return reduction.run<math::Sum>(as_input<math::Sum>(self, result), {destination, result, NAN},
                                  {.divisor = static_cast<double>(reduction.count())});
}

Tensor spread(const char* op, Destination destination, const Tensor& self, OptionalIntArrayRef dims,
              Correction correction, bool keepdim, double power) {
  const Reduction reduction(op, self, *dims, keepdim);
  const double freedom = std::max(static_cast<double>(reduction.count()) - correction.value(), 0.0);
  return reduction.run<math::Variance>(self, {destination, self.dtype(), NAN, Output::Cast::kAllowed},
                                       {.divisor = freedom, .power = power});
}

Tensor var_to(Destination destination, const Tensor& self, OptionalIntArrayRef dims, Correction correction,
              bool keepdim) {
  return spread("var", destination, self, dims, correction, keepdim, 1);
}

Tensor std_to(Destination destination, const Tensor& self, OptionalIntArrayRef dims, Correction correction,
              bool keepdim) {
  return spread("std", destination, self, dims, correction, keepdim, 0.5);
}

Tensor logsumexp_to(Destination destination, const Tensor& self, IntArrayRef dims, bool keepdim) {
  const Reduction reduction("logsumexp", self, dims, keepdim);
  const Tensor input = self.is_floating_point() ? self : self.to(get_default_dtype());
  return reduction.run<math::LogSumExp>(input, {destination, input.dtype(), -INFINITY, Output::Cast::kAllowed});
}

Tensor poll(const char* op, Destination destination, const Tensor& self, OptionalIntArrayRef dims, bool keepdim,
            bool unanimous) {
  const Reduction reduction = dims.has_value() && (*dims).empty() ? Reduction(op, self, DimSet(), keepdim)
                                                                  : Reduction(op, self, *dims, keepdim);
  const ScalarType result = dtype_of(op, destination).value_or(self.dtype()) == kByte ? kByte : kBool;
  return reduction.run<math::NonzeroCount>(self, {destination, result, unanimous},
                                           {.quorum = unanimous ? reduction.count() : 1});
}

Tensor all_to(Destination destination, const Tensor& self, OptionalIntArrayRef dims, bool keepdim) {
  return poll("all", destination, self, dims, keepdim, /*unanimous=*/true);
}

Tensor any_to(Destination destination, const Tensor& self, OptionalIntArrayRef dims, bool keepdim) {
  return poll("any", destination, self, dims, keepdim, /*unanimous=*/false);
}

Tensor count_nonzero_to(Destination destination, const Tensor& self, OptionalIntArrayRef dims) {
  return Reduction("count_nonzero", self, *dims, /*keepdim=*/false)
      .run<math::NonzeroCount>(self, {destination, kLong, 0});
}

}  // namespace

Tensor sum(const Tensor& self, OptionalIntArrayRef dims, bool keepdim, std::optional<ScalarType> dtype) {
  return sum_to({}, self, dims, keepdim, dtype);
}
Tensor& sum_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims, bool keepdim,
                std::optional<ScalarType> dtype) {
  return written(out, sum_to(into(out), self, dims, keepdim, dtype));
}
Tensor sum(const Tensor& self, std::optional<ScalarType> dtype) { return sum_to({}, self, {}, false, dtype); }

Tensor prod(const Tensor& self, OptionalIntArrayRef dims, bool keepdim, std::optional<ScalarType> dtype) {
  return prod_to({}, self, dims, keepdim, dtype);
}
Tensor& prod_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims, bool keepdim,
                 std::optional<ScalarType> dtype) {
  return written(out, prod_to(into(out), self, dims, keepdim, dtype));
}
Tensor prod(const Tensor& self, std::optional<ScalarType> dtype) { return prod_to({}, self, {}, false, dtype); }

Tensor mean(const Tensor& self, OptionalIntArrayRef dims, bool keepdim, std::optional<ScalarType> dtype) {
  return mean_to({}, self, dims, keepdim, dtype);
}
Tensor& mean_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims, bool keepdim,
                 std::optional<ScalarType> dtype) {
  return written(out, mean_to(into(out), self, dims, keepdim, dtype));
}
Tensor mean(const Tensor& self, std::optional<ScalarType> dtype) { return mean_to({}, self, {}, false, dtype); }

Tensor var(const Tensor& self, OptionalIntArrayRef dims, Correction correction, bool keepdim) {
  return var_to({}, self, dims, correction, keepdim);
}
Tensor& var_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims, Correction correction, bool keepdim) {
  return written(out, var_to(into(out), self, dims, correction, keepdim));
}

Tensor std(const Tensor& self, OptionalIntArrayRef dims, Correction correction, bool keepdim) {
  return std_to({}, self, dims, correction, keepdim);
}
Tensor& std_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims, Correction correction, bool keepdim) {
  return written(out, std_to(into(out), self, dims, correction, keepdim));
}

Tensor logsumexp(const Tensor& self, IntArrayRef dims, bool keepdim) { return logsumexp_to({}, self, dims, keepdim); }
Tensor& logsumexp_out(Tensor& out, const Tensor& self, IntArrayRef dims, bool keepdim) {
  return written(out, logsumexp_to(into(out), self, dims, keepdim));
}

Tensor all(const Tensor& self, OptionalIntArrayRef dims, bool keepdim) { return all_to({}, self, dims, keepdim); }
Tensor& all_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims, bool keepdim) {
  return written(out, all_to(into(out), self, dims, keepdim));
}
Tensor all(const Tensor& self) { return all_to({}, self, {}, false); }

Tensor any(const Tensor& self, OptionalIntArrayRef dims, bool keepdim) { return any_to({}, self, dims, keepdim); }
Tensor& any_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims, bool keepdim) {
  return written(out, any_to(into(out), self, dims, keepdim));
}
Tensor any(const Tensor& self) { return any_to({}, self, {}, false); }

Tensor count_nonzero(const Tensor& self, OptionalIntArrayRef dims) { return count_nonzero_to({}, self, dims); }
Tensor& count_nonzero_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims) {
  return written(out, count_nonzero_to(into(out), self, dims));
}

bool equal(const Tensor& a, const Tensor& b) {
  check_not_tracing("equal");
  check_device({"equal", impl_of("equal", a).device()}, impl_of("equal", b));
  return a.sizes() == b.sizes() && all(eq(a, b)).item<bool>();
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  check_not_tracing("allclose");
  return all(isclose(a, b, rtol, atol, equal_nan)).item<bool>();
}

bool is_nonzero(const Tensor& self) {
  check_not_tracing("is_nonzero");
  return self.item<bool>();
}

}  // namespace tensor
