#include "src/core/elements.h"
#include "src/ops/output.h"

namespace tensor {
namespace {

using math::Scan;
using Pair = std::tuple<Tensor, Tensor>;

/// Has the call read `input` as it is, unless that would take more than three strides or go against its layout.
bool read_directly(ScanCall& call, const TensorImpl& input) {
  if (input.dtype != call.dtype && (isFloatingType(input.dtype) || isFloatingType(call.dtype))) return false;
  const std::optional<Dims> strides = view_strides(input.sizes(), input.strides(), call.sizes);
  if (!strides) return false;
  int64_t fastest = -1;
  for (int dim = 2; dim >= 0; --dim) {
    const int64_t stride = (*strides)[dim];
    call.input_strides[dim] = stride * static_cast<int64_t>(elementSize(input.dtype));
    if (call.sizes[dim] == 1) continue;
    if (fastest < 0) fastest = stride;
    if (stride != 0 && stride < fastest) return false;
  }
  call.input = input.data();
  call.input_dtype = input.dtype;
  return true;
}

/// The results are contiguous.
void scan_elements(const Site& site, Scan scan, const TensorImpl& input, int64_t dim, const View& values,
                   char* positions) {
  if (input.numel() == 0) return;
  ScanCall call{scan, {1, 1, 1}, values.data, values.dtype, {}, values.data, values.dtype, positions};
  for (int64_t other = 0; other < input.rank(); ++other)
    call.sizes[other < dim ? 0 : other == dim ? 1 : 2] *= input.sizes()[other];
  if (!read_directly(call, input)) {
    copy_elements(site, values, input.view());
    call.input_strides[2] = values.element_bytes();
    for (int other = 1; other >= 0; --other)
      call.input_strides[other] = call.input_strides[other + 1] * call.sizes[other + 1];
  }
  backend(site).scan(site, call);
}

Pair scan_to(const char* op, Scan scan, Destination values_to, Destination positions_to, const Tensor& self,
             int64_t dim, ScalarType dtype) {
  const TensorImpl& input = impl_of(op, self);
  const Site site{op, input.device()};
  dim = wrap_dim(op, dim, input.rank());
  const Dims sizes = input.sizes();
  Output values(site, values_to, sizes, dtype);
  std::optional<Output> positions;
  if (scan >= Scan::kMin) {
    positions.emplace(site, positions_to, sizes, kLong);
    positions->keep_apart_from(values);
    positions->protect(input);
    positions->keep_contiguous();
  }
  values.protect_elementwise(input);
  values.keep_contiguous();

  const View result = values.open();
  char* places = positions ? positions->open().data : nullptr;
  if (isFloatingType(dtype) || elementSize(dtype) >= sizeof(int32_t) || backend(site).scans_narrow_integers()) {
    scan_elements(site, scan, input, dim, result, places);
  } else {
    const Tensor wide = allocate(op, sizes, dtype == kBool ? kLong : kInt, site.device);
    scan_elements(site, scan, impl_of(op, self.to(dtype)), dim, impl_of(op, wide).view(), places);
    copy_elements(site, result, impl_of(op, wide).view());
  }
  Tensor first = values.close();
  return {std::move(first), positions ? positions->close() : Tensor()};
}

Tensor running_total(const char* op, Scan scan, Destination destination, const Tensor& self, int64_t dim,
                     std::optional<ScalarType> dtype) {
  const ScalarType own = impl_of(op, self).dtype;
  if (!dtype) dtype = dtype_of(op, destination);
  return std::get<0>(scan_to(op, scan, destination, {}, self, dim, dtype.value_or(isFloatingType(own) ? own : kLong)));
}

Pair running_extreme(const char* op, Scan scan, Destination values, Destination indices, const Tensor& self,
                     int64_t dim) {
  return scan_to(op, scan, values, indices, self, dim, impl_of(op, self).dtype);
}

}  // namespace

Tensor cumsum(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return running_total("cumsum", Scan::kSum, {}, self, dim, dtype);
}
Tensor& cumsum_(Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return written(self, running_total("cumsum", Scan::kSum, in_place(self), self, dim, dtype));
}
Tensor& cumsum_out(Tensor& out, const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return written(out, running_total("cumsum", Scan::kSum, into(out), self, dim, dtype));
}

Tensor cumprod(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return running_total("cumprod", Scan::kProduct, {}, self, dim, dtype);
}
Tensor& cumprod_(Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return written(self, running_total("cumprod", Scan::kProduct, in_place(self), self, dim, dtype));
}
Tensor& cumprod_out(Tensor& out, const Tensor& self, int64_t dim, std::optional<ScalarType> dtype) {
  return written(out, running_total("cumprod", Scan::kProduct, into(out), self, dim, dtype));
}

std::tuple<Tensor, Tensor> cummax(const Tensor& self, int64_t dim) {
  return running_extreme("cummax", Scan::kMax, {}, {}, self, dim);
}
std::tuple<Tensor&, Tensor&> cummax_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim) {
  running_extreme("cummax", Scan::kMax, into(values), into(indices), self, dim);
  return {values, indices};
}

std::tuple<Tensor, Tensor> cummin(const Tensor& self, int64_t dim) {
  return running_extreme("cummin", Scan::kMin, {}, {}, self, dim);
}
std::tuple<Tensor&, Tensor&> cummin_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim) {
  running_extreme("cummin", Scan::kMin, into(values), into(indices), self, dim);
  return {values, indices};
}

}  // namespace tensor
