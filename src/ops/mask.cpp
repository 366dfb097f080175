#include "src/ops/mask.h"

#include "src/core/elements.h"
#include "src/ops/update.h"

namespace tensor {
namespace {

using Kind = CompactCall::Kind;

/// The Selection holds its own record of the mask, so a result may overwrite that.
Selection survey(const Site& site, const Tensor& mask, bool counts) {
  if (mask.numel() == 0) return {};
  if (counts && site.device.is_cuda()) check_may_wait(site.op);
  const Tensor bools = mask.to(kBool, /*non_blocking=*/false, /*copy=*/false, MemoryFormat::Contiguous);
  return backend(site).survey(site, impl_of(site.op, bools).data(), mask.numel(), counts);
}

/// A loop over `view` in logical order.
Loop in_logical_order(const char* op, const View& view) {
  const Dims positions = dense_strides(op, view.sizes);
  Loop loop = plan_loop(view.sizes, {View{view.data, kByte, view.sizes, positions}, view});
  for (int dim = 0; dim < loop.rank; ++dim) loop.dims[dim] = {loop.dims[dim].size, {loop.dims[dim].strides[1]}};
  loop.operands = 1;
  loop.dtypes[0] = view.dtype;
  return loop;
}

Tensor write_coordinates(const Site& site, Output& output, const View& rows, const Selection& selection,
                         IntArrayRef sizes, int64_t filler) {
  if (selection.size == 0) fill_elements(site, rows, filler);
  if (selection.size == 0 || rows.sizes[0] == 0 || sizes.empty()) return output.close();
  CompactCall call{Kind::kCoordinates, {}, rows.data, rows.strides[0] * rows.element_bytes(), rows.sizes[0], filler};
  for (int64_t dim = std::ssize(sizes); dim-- > 0;)
    call.spread.dims[call.spread.rank++] = {sizes[dim], {dim * rows.strides[1] * rows.element_bytes()}};
  backend(site).compact(site, selection, call);
  return output.close();
}

Tensor nonzero_static_to(Destination destination, const Tensor& self, int64_t size, int64_t fill_value) {
  const Site site{"nonzero_static", impl_of("nonzero_static", self).device()};
  const Dims input_sizes = self.sizes();
  const Dims sizes{size, self.dim()};
  checked_numel(site.op, sizes);
  Output output(site, destination, sizes, kLong);
  const Selection selection = survey(site, self, /*counts=*/false);
  return write_coordinates(site, output, output.open(), selection, input_sizes, fill_value);
}

Tensor masked_scatter_to(Destination destination, const Tensor& self, const Tensor& mask, const Tensor& source) {
  constexpr const char* kOp = "masked_scatter";
  check_mask(kOp, mask);
  const Dims sizes = broadcast_sizes(kOp, impl_of(kOp, self).sizes(), mask.sizes());
  const Tensor expanded = self.expand(sizes);
  Update update(kOp, destination, expanded);
  check_device(update.site(), impl_of(kOp, mask));
  const Tensor packed = update.read_values(source).reshape({source.numel()});
  const Selection selection = survey(update.site(), mask.expand(sizes), /*counts=*/false);
  // Only the CPU has a count by now.
  if (selection.count > packed.numel())
    throw_if_fault(kOp, {math::FaultKind::kSourceTooShort, selection.count, packed.numel()});
  const View result = update.open();
  if (selection.size == 0) return update.close();
  backend(update.site())
      .compact(update.site(), selection,
               {Kind::kUnpack, in_logical_order(kOp, result), impl_of(kOp, packed).data(),
                packed.stride(0) * packed.element_size(), packed.numel()});
  return update.close();
}

}  // namespace

void check_mask(const char* op, const Tensor& mask) {
  if (description_of(op, mask).dtype != kBool) fail(op, "the mask must be bool, but is ", mask.dtype());
}

Tensor select_masked(const char* op, Destination destination, const Tensor& self, const Tensor& mask) {
  check_mask(op, mask);
  const Site site{op, impl_of(op, self).device()};
  check_device(site, impl_of(op, mask));
  const Dims sizes = broadcast_sizes(op, self.sizes(), mask.sizes());
  const Selection selection = survey(site, mask.expand(sizes), /*counts=*/true);
  Output output(site, destination, selection.count, self.dtype());
  output.protect(impl_of(op, self));
  Tensor source = self.expand(sizes);
  const View packed = output.open();
  if (selection.count == 0) return output.close();

  // Each element of a transposed source would cost a whole sector, so if many are wanted it is put in order first.
  constexpr int64_t kElementsPerSector = 8;
  Loop spread = in_logical_order(op, impl_of(op, source).view());
  if (transposed_dim(spread, 0) != 0 && selection.count > selection.size / kElementsPerSector) {
    source = source.contiguous();
    spread = in_logical_order(op, impl_of(op, source).view());
  }
  backend(site).compact(
      site, selection, {Kind::kPack, spread, packed.data, packed.strides[0] * packed.element_bytes(), selection.count});
  return output.close();
}

Tensor list_nonzero(const char* op, Destination destination, const Tensor& self) {
  const Site site{op, impl_of(op, self).device()};
  const Dims input_sizes = self.sizes();
  const Selection selection = survey(site, self, /*counts=*/true);
  const Dims sizes{selection.count, self.dim()};
  Output output(site, destination, sizes, kLong);
  return write_coordinates(site, output, output.open({1, selection.count}), selection, input_sizes, 0);
}

Tensor masked_select(const Tensor& self, const Tensor& mask) { return select_masked("masked_select", {}, self, mask); }
Tensor& masked_select_out(Tensor& out, const Tensor& self, const Tensor& mask) {
  return written(out, select_masked("masked_select", into(out), self, mask));
}

Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  return masked_scatter_to({}, self, mask, source);
}
Tensor& masked_scatter_(Tensor& self, const Tensor& mask, const Tensor& source) {
  return written(self, masked_scatter_to(in_place(self), self, mask, source));
}
Tensor& masked_scatter_out(Tensor& out, const Tensor& self, const Tensor& mask, const Tensor& source) {
  return written(out, masked_scatter_to(into(out), self, mask, source));
}

Tensor nonzero(const Tensor& self) { return list_nonzero("nonzero", {}, self); }
Tensor& nonzero_out(Tensor& out, const Tensor& self) { return written(out, list_nonzero("nonzero", into(out), self)); }

Tensor nonzero_static(const Tensor& self, int64_t size, int64_t fill_value) {
  return nonzero_static_to({}, self, size, fill_value);
}
Tensor& nonzero_static_out(Tensor& out, const Tensor& self, int64_t size, int64_t fill_value) {
  return written(out, nonzero_static_to(into(out), self, size, fill_value));
}

}  // namespace tensor
