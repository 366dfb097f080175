// Copies between layouts, dtypes and devices.

#include "src/ops/copy.h"

#include "src/core/overlap.h"
#include "src/core/scalar.h"
#include "src/ops/trace.h"
#include "src/ops/transfer.h"

namespace tensor {
namespace {

/// Copies into a tensor that was just allocated, with the source's sizes.
Tensor copy_to_new(const char* op, const TensorImpl& source, ScalarType dtype, Device device, MemoryFormat format,
                   bool pinned = false, bool non_blocking = false) {
  const Dims strides = strides_like(op, source, format);
  if (Trace* trace = active_trace; trace != nullptr && device == source.device() && !pinned)
    return trace->add_copy({op, device}, trace->value_of(op, source), dtype, source.sizes(), strides);
  Tensor result = allocate(op, source.sizes(), strides, dtype, device, pinned);
  if (device == source.device()) {
    copy_elements({op, device}, impl_of(op, result).view(), source.view());
  } else if (source.numel() > 0) {
    copy_across_devices(op, impl_of(op, result), source, non_blocking);
  }
  return result;
}

}  // namespace

void copy_tensor(const char* op, const Tensor& destination, const Tensor& source, bool non_blocking) {
  const TensorImpl& to = impl_of(op, destination);
  const TensorImpl& from = impl_of(op, source);
  if (!broadcasts_to(from.sizes(), to.sizes())) fail(op, "cannot broadcast ", from.sizes(), " to ", to.sizes());
  const Site site{op, to.device()};
  if (from.device() != to.device()) {
    check_writable(op, to);
    if (to.numel() > 0) copy_across_devices(op, to, from, non_blocking);
  } else if (from.dtype != to.dtype || !same_elements(to.view(), from.view())) {
    Output output(site, in_place(destination), to.sizes(), to.dtype);
    output.protect_elementwise(from);
    copy_elements(site, output.open(), from.view());
    output.close();
  }
}

Tensor& copy_(Tensor& self, const Tensor& source, bool non_blocking) {
  copy_tensor("copy_", self, source, non_blocking);
  return self;
}

Tensor clone(const Tensor& self, std::optional<MemoryFormat> format) {
  const TensorImpl& source = description_of("clone", self);
  return copy_to_new("clone", source, source.dtype, source.device(), format.value_or(MemoryFormat::Preserve));
}

Tensor contiguous(const Tensor& self, MemoryFormat format) {
  const TensorImpl& source = description_of("contiguous", self);
  if (self.is_contiguous(format)) return self;
  if (format == MemoryFormat::Preserve) fail("contiguous", "needs a memory format other than Preserve");
  return copy_to_new("contiguous", source, source.dtype, source.device(), format);
}

Tensor to(const Tensor& self, const TensorOptions& options, bool non_blocking, bool copy,
          std::optional<MemoryFormat> format) {
  const TensorImpl& source = description_of("to", self);
  const ScalarType dtype = options.dtype_opt().value_or(source.dtype);
  const Device device = options.has_device() ? resolve("to", options.device()) : source.device();
  const MemoryFormat order = format.value_or(options.memory_format_opt().value_or(MemoryFormat::Preserve));
  const bool in_order = order == MemoryFormat::Preserve || self.is_contiguous(order);
  const bool pinned = options.pinned_memory() || (non_blocking && device.is_cpu() && !source.device().is_cpu());
  if (!copy && dtype == source.dtype && device == source.device() && in_order && (!pinned || self.is_pinned()))
    return self;
  return copy_to_new("to", source, dtype, device, order, pinned, non_blocking);
}

Tensor pin_memory(const Tensor& self) {
  const TensorImpl& source = impl_of("pin_memory", self);
  if (source.storage->pinned) return self;
  return copy_to_new("pin_memory", source, source.dtype, source.device(), MemoryFormat::Preserve, /*pinned=*/true);
}

Tensor& fill_(Tensor& self, const Operand& value) {
  const TensorImpl& tensor = impl_of("fill_", self);
  const Site site{"fill_", tensor.device()};
  if (value.is_number()) {
    check_fits(site.op, value.number(), tensor.dtype);
    fill_elements(site, tensor.view(), value.number());
    return self;
  }
  if (!value.is_tensor()) fail(site.op, "the value is absent");
  const TensorImpl& given = impl_of(site.op, value.tensor());
  if (given.rank() != 0) fail(site.op, "the value must be 0-dimensional, but has sizes ", given.sizes());
  if (given.device().is_cpu()) {
    fill_elements(site, tensor.view(), load_scalar(given.data(), given.dtype));
  } else if (tensor.numel() > 0) {
    // A copy of the value cannot be one of the elements being filled.
    const Tensor own = copy_to_new(site.op, given, tensor.dtype, site.device, MemoryFormat::Contiguous);
    copy_elements(site, tensor.view(), impl_of(site.op, own).view());
  }
  return self;
}

Tensor& zero_(Tensor& self) {
  const TensorImpl& tensor = impl_of("zero_", self);
  fill_elements({"zero_", tensor.device()}, tensor.view(), 0);
  return self;
}

Scalar item(const Tensor& self) {
  check_not_tracing("item");
  const TensorImpl& tensor = impl_of("item", self);
  if (tensor.numel() != 1) fail("item", "a tensor of sizes ", tensor.sizes(), " does not have exactly one element");
  return tensor.device().is_cpu() ? load_scalar(tensor.data(), tensor.dtype) : fetch_element("item", tensor);
}

}  // namespace tensor
