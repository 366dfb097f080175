#include "src/core/scalar.h"
#include "src/ops/map.h"

namespace tensor {
namespace {

/// The dtype that both sides are compared in. A value that it cannot hold widens it, instead of wrapping.
ScalarType common_dtype(const char* op, const Tensor& sorted, const Operand& values) {
  const ScalarType dtype = promote(op, {sorted, values});
  if (values.is_tensor()) return isFloatingType(dtype) ? dtype : promoteTypes(dtype, values.tensor().dtype());
  const Scalar& number = values.number();
  return fits(number, dtype) && (dtype != kByte || number.toDouble() >= 0) ? dtype
         : isFloatingType(dtype)                                           ? kDouble
                                                                           : kLong;
}

Tensor search(const char* op, Destination destination, const Tensor& sorted, const Operand& given, bool out_int32,
              bool right) {
  const TensorImpl& rows = impl_of(op, sorted);
  const Site site{op, rows.device()};
  if (rows.rank() == 0) fail(op, "cannot search a 0-dimensional tensor");
  if (!given.is_tensor() && !given.is_number()) fail(op, "the values are absent");
  if (given.is_tensor()) check_device(site, impl_of(op, given.tensor()));
  const Dims sizes = given.is_tensor() ? given.tensor().sizes() : IntArrayRef();
  const size_t outer = rows.rank() - 1;
  if (outer > 0 && (sizes.size() != outer + 1 || IntArrayRef(sizes).slice(0, outer) != rows.sizes().slice(0, outer))) {
    fail(op, "values of sizes ", sizes, " do not match the rows of ", rows.sizes());
  }
  const int64_t length = rows.sizes().back();
  if (out_int32 && length > INT32_MAX) fail(op, "int32 cannot hold positions among ", length, " elements");

  const ScalarType dtype = common_dtype(op, sorted, given);
  Output output(site, destination, sizes, out_int32 ? kInt : kLong);
  const auto dense = [&](const Tensor& tensor) { return tensor.to(dtype, false, false, MemoryFormat::Contiguous); };
  const Tensor elements = dense(sorted);
  const Tensor values = given.is_tensor() ? dense(given.tensor()) : scalar_tensor(given.number(), elements.options());
  output.protect(impl_of(op, elements));
  output.protect(impl_of(op, values));
  output.keep_contiguous();
  const View result = output.open();
  if (const int64_t count = checked_numel(op, sizes); count > 0) {
    backend(site).search(site, {impl_of(op, elements).data(), length, impl_of(op, values).data(), dtype, count,
                                outer == 0 ? count : sizes[outer], right, result.data, result.dtype});
  }
  return output.close();
}

Tensor searchsorted_to(Destination destination, const Tensor& sorted, const Operand& values, bool out_int32, bool right,
                       std::optional<std::string_view> side, const Operand& sorter) {
  constexpr const char* kOp = "searchsorted";
  if (side && side != "left" && side != "right") fail(kOp, "side must be \"left\" or \"right\", not \"", *side, "\"");
  if (side == "left" && right) fail(kOp, "side is \"left\", but right is true");
  if (sorter.is_number()) fail(kOp, "the sorter must be a tensor");
  const bool reorders = sorter.is_tensor() && sorter.tensor().defined();
  if (reorders && sorter.tensor().sizes() != impl_of(kOp, sorted).sizes())
    fail(kOp, "the sorter has sizes ", sorter.tensor().sizes(), ", not ", sorted.sizes());
  return search(kOp, destination, reorders ? sorted.gather(-1, sorter.tensor()) : sorted, values, out_int32,
                right || side == "right");
}

Tensor bucketize_to(Destination destination, const Operand& values, const Tensor& boundaries, bool out_int32,
                    bool right) {
  if (impl_of("bucketize", boundaries).rank() != 1)
    fail("bucketize", "the boundaries must be a vector, but have sizes ", boundaries.sizes());
  return search("bucketize", destination, boundaries, values, out_int32, right);
}

}  // namespace

Tensor searchsorted(const Tensor& sorted, const Operand& values, bool out_int32, bool right,
                    std::optional<std::string_view> side, const Operand& sorter) {
  return searchsorted_to({}, sorted, values, out_int32, right, side, sorter);
}
Tensor& searchsorted_out(Tensor& out, const Tensor& sorted, const Operand& values, bool out_int32, bool right,
                         std::optional<std::string_view> side, const Operand& sorter) {
  return written(out, searchsorted_to(into(out), sorted, values, out_int32, right, side, sorter));
}

Tensor bucketize(const Operand& values, const Tensor& boundaries, bool out_int32, bool right) {
  return bucketize_to({}, values, boundaries, out_int32, right);
}
Tensor& bucketize_out(Tensor& out, const Operand& values, const Tensor& boundaries, bool out_int32, bool right) {
  return written(out, bucketize_to(into(out), values, boundaries, out_int32, right));
}

}  // namespace tensor
