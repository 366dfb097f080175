#include <cmath>

#include "src/core/scalar.h"
#include "src/ops/copy.h"
#include "src/ops/target.h"
#include "src/ops/trace.h"

namespace tensor {
namespace {

Tensor fill_new(const Target& target, IntArrayRef sizes, IntArrayRef strides, const Scalar& value) {
  check_fits(target.site.op, value, target.dtype);
  if (Trace* trace = active_trace; trace != nullptr && target.destination.tensor == nullptr && !target.pinned)
    return trace->add_copy(target.site, trace->value_of(compute_number(value, target.dtype)), target.dtype, sizes,
                           strides);
  Output output(target.site, target.destination, sizes, target.dtype);
  if (target.pinned) output.pin();
  fill_elements(target.site, output.open(strides), value);
  return output.close();
}

Tensor make_full(const Target& target, IntArrayRef sizes, const Scalar& value) {
  return fill_new(target, sizes, dense_strides(target.site.op, sizes, target.format), value);
}

Tensor make_like(const char* op, const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format,
                 const std::optional<Scalar>& value) {
  const TensorImpl& model = description_of(op, self);
  const Target target = fresh_like(op, self, options, format);
  const Dims strides = strides_like(op, model, target.format);
  if (value) return fill_new(target, model.sizes(), strides, *value);
  return allocate(op, model.sizes(), strides, target.dtype, target.site.device, target.pinned);
}

Tensor make_sequence(const Target& target, const math::Sequence& values) {
  if (target.dtype == kBool) fail(target.site.op, "bool is not supported");
  const Tensor* out = target.destination.tensor;
  // An `out` of any shape takes the values in logical order.
  const Dims sizes =
      out != nullptr && out->numel() == values.size && values.size > 0 ? out->sizes() : IntArrayRef(values.size);
  Output output(target.site, target.destination, sizes, target.dtype);
  if (target.pinned) output.pin();
  if (out != nullptr && !out->is_contiguous()) output.stage();
  const View view = output.open();
  if (values.size > 0) backend(target.site).sequence(target.site, view, values);
  return output.close();
}

bool all_integers(const Scalar& start, const Scalar& end, const Scalar& step) {
  return !start.isFloatingPoint() && !end.isFloatingPoint() && !step.isFloatingPoint();
}

int64_t arange_size(const Scalar& start, const Scalar& end, const Scalar& step) {
  const auto refuse = [&](const char* reason) {
    fail("arange", "cannot go from ", start, " to ", end, " in steps of ", step, ": ", reason);
  };
  if (step.toDouble() == 0) refuse("the step is zero");
  // A long double holds every int64, and every difference of two, exactly.
  const auto exact = [](const Scalar& value) { return static_cast<long double>(value.toLong()); };
  const long double steps = all_integers(start, end, step) ? (exact(end) - exact(start)) / exact(step)
                                                           : (end.toDouble() - start.toDouble()) / step.toDouble();
  if (!std::isfinite(steps) || steps > 0x1p62) refuse("the number of values is not finite or overflows");
  if (steps < 0) refuse("the step leads away from the end");
  return static_cast<int64_t>(std::ceil(steps));
}

Tensor make_arange(const Target& target, const Scalar& start, const Scalar& end, const Scalar& step) {
  const int64_t size = arange_size(start, end, step);
  // Truncating each value instead of the start and the step would give 0 twice.
  const ScalarType exact = all_integers(start, end, step) || !isFloatingType(target.dtype) ? kLong : kDouble;
  return make_sequence(target,
                       {exact == kLong, compute_number(start, exact), compute_number(step, exact), {}, size, size});
}

Tensor make_linspace(const Target& target, const Scalar& start, const Scalar& end, int64_t steps) {
  if (steps < 0) fail("linspace", "the number of steps, ", steps, ", is negative");
  const auto end_of_range = [&](const Scalar& value) {
    check_fits("linspace", value, target.dtype);
    return isFloatingType(target.dtype) ? value.toDouble() : std::trunc(value.toDouble());
  };
  const double first = end_of_range(start);
  const double last = end_of_range(end);
  const auto gaps = static_cast<double>(steps - 1);
  const double step = steps < 2 ? 0 : std::isinf(last - first) ? last / gaps - first / gaps : (last - first) / gaps;
  using math::Number;
  return make_sequence(
      target, {false, Number::of(first), Number::of(step), Number::of(last), std::max<int64_t>(steps / 2, 1), steps});
}

Tensor make_eye(const Target& target, int64_t rows, int64_t columns) {
  check_not_tracing(target.site.op);
  Tensor result = make_full(target, {rows, columns}, 0);
  (result.defined() ? result : *target.destination.tensor).diagonal().fill_(1);
  return result;
}

}  // namespace

Tensor empty(IntArrayRef sizes, const TensorOptions& options, std::optional<MemoryFormat> format) {
  const Target target = fresh("empty", options);
  return allocate("empty", sizes, dense_strides("empty", sizes, format.value_or(target.format)), target.dtype,
                  target.site.device, target.pinned);
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options) {
  return allocate("empty_strided", sizes, strides, options.dtype(), resolve("empty_strided", options.device()),
                  options.pinned_memory());
}

Tensor zeros(IntArrayRef sizes, const TensorOptions& options) { return make_full(fresh("zeros", options), sizes, 0); }
Tensor& zeros_out(Tensor& out, IntArrayRef sizes) { return written(out, make_full(existing("zeros", out), sizes, 0)); }
Tensor ones(IntArrayRef sizes, const TensorOptions& options) { return make_full(fresh("ones", options), sizes, 1); }
Tensor& ones_out(Tensor& out, IntArrayRef sizes) { return written(out, make_full(existing("ones", out), sizes, 1)); }

Tensor full(IntArrayRef sizes, const Scalar& value, const TensorOptions& options) {
  return make_full(fresh("full", options, value.isFloatingPoint() ? get_default_dtype() : value.type()), sizes, value);
}
Tensor& full_out(Tensor& out, IntArrayRef sizes, const Scalar& value) {
  return written(out, make_full(existing("full", out), sizes, value));
}
Tensor scalar_tensor(const Scalar& value, const TensorOptions& options) {
  return make_full(fresh("scalar_tensor", options), {}, value);
}

Tensor empty_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return make_like("empty_like", self, options, format, std::nullopt);
}
Tensor zeros_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return make_like("zeros_like", self, options, format, 0);
}
Tensor ones_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return make_like("ones_like", self, options, format, 1);
}
Tensor full_like(const Tensor& self, const Scalar& value, const TensorOptions& options,
                 std::optional<MemoryFormat> format) {
  return make_like("full_like", self, options, format, value);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, const TensorOptions& options) {
  const ScalarType fallback = all_integers(start, end, step) ? kLong : get_default_dtype();
  return make_arange(fresh("arange", options, fallback), start, end, step);
}
Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}
Tensor arange(const Scalar& end, const TensorOptions& options) { return arange(0, end, 1, options); }
Tensor& arange_out(Tensor& out, const Scalar& start, const Scalar& end, const Scalar& step) {
  return written(out, make_arange(existing("arange", out), start, end, step));
}
Tensor& arange_out(Tensor& out, const Scalar& end) { return arange_out(out, 0, end, 1); }

Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps, const TensorOptions& options) {
  return make_linspace(fresh("linspace", options), start, end, steps);
}
Tensor& linspace_out(Tensor& out, const Scalar& start, const Scalar& end, int64_t steps) {
  return written(out, make_linspace(existing("linspace", out), start, end, steps));
}

Tensor eye(int64_t rows, int64_t columns, const TensorOptions& options) {
  return make_eye(fresh("eye", options), rows, columns);
}
Tensor eye(int64_t size, const TensorOptions& options) { return eye(size, size, options); }
Tensor& eye_out(Tensor& out, int64_t rows, int64_t columns) {
  return written(out, make_eye(existing("eye", out), rows, columns));
}
Tensor& eye_out(Tensor& out, int64_t size) { return eye_out(out, size, size); }

Tensor detail::from_values(const void* values, size_t count, ScalarType dtype, const TensorOptions& options) {
  check_not_tracing("tensor");
  const Target target = fresh("tensor", options);
  const Tensor source = from_blob(const_cast<void*>(values), {static_cast<int64_t>(count)}, dtype);
  Tensor result = allocate("tensor", source.sizes(), {1}, target.dtype, target.site.device, target.pinned);
  copy_tensor("tensor", result, source);
  return result;
}

}  // namespace tensor
