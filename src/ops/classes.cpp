// Counting and marking classes, which are scatters into zeros.

#include "src/core/elements.h"
#include "src/ops/picks.h"

namespace tensor {
namespace {

using math::Combine;
using Shape = Picks::Shape;

/// One more than the greatest of some indices, none of which may be negative.
int64_t count_classes(const char* op, const Tensor& indices) {
  const Tensor bounds = allocate(op, 2, indices.dtype(), indices.device());
  Tensor least = bounds[0];
  Tensor greatest = bounds[1];
  aminmax_out(least, greatest, indices);
  const std::vector<int64_t> found = bounds.to_vector<int64_t>();
  if (found[0] < 0 || found[1] == INT64_MAX)
    fail<IndexError>(op, "index ", found[found[0] < 0 ? 0 : 1], " is out of range");
  return found[1] + 1;
}

Tensor allocate_zeros(const Site& site, IntArrayRef sizes, ScalarType dtype) {
  Tensor result = allocate(site.op, sizes, dtype, site.device);
  fill_elements(site, impl_of(site.op, result).view(), 0);
  return result;
}

}  // namespace

Tensor bincount(const Tensor& self, const Operand& weights, int64_t minlength) {
  constexpr const char* kOp = "bincount";
  const TensorImpl& given = impl_of(kOp, self);
  Site site{kOp, given.device()};
  if (given.rank() != 1 || !isIntegralType(given.dtype, /*include_bool=*/false))
    fail(kOp, "needs a vector of integers, not ", given.dtype, " ", given.sizes());
  if (minlength < 0) fail(kOp, "minlength, ", minlength, ", is negative");
  if (weights.is_number()) fail(kOp, "the weights must be a tensor");
  ScatterValues values{{}, 1, Combine::kSum};
  if (weights.is_tensor() && weights.tensor().defined()) {
    const TensorImpl& weighted = impl_of(kOp, weights.tensor());
    admit_input(site, weighted);
    if (weighted.sizes() != given.sizes())
      fail(kOp, "the weights have sizes ", weighted.sizes(), ", not ", given.sizes());
    values.tensor = weights.tensor().to(weighted.dtype == kFloat ? kFloat : kDouble);
  }
  const int64_t bins = std::max(given.numel() == 0 ? 0 : count_classes(kOp, self), minlength);
  Tensor result = allocate_zeros(site, bins, values.tensor.defined() ? values.tensor.dtype() : kLong);
  const TensorImpl& table = impl_of(kOp, result);
  Picks(site, table, 0, given.dtype == kLong ? self : self.to(kInt), Shape::kSlices).scatter(table.view(), values);
  return result;
}

Tensor& bincount_out(Tensor& out, const Tensor& self, const Operand& weights, int64_t minlength) {
  return written(out, deliver("bincount", into(out), bincount(self, weights, minlength)));
}

Tensor one_hot(const Tensor& self, int64_t num_classes) {
  constexpr const char* kOp = "one_hot";
  const TensorImpl& given = impl_of(kOp, self);
  Site site{kOp, given.device()};
  admit_index(site, given);
  if (num_classes == -1 && given.numel() > 0) num_classes = count_classes(kOp, self);
  if (num_classes <= 0)
    fail(kOp, "needs a positive number of classes for indices of sizes ", given.sizes(), ", not ", num_classes);
  Dims sizes = given.sizes();
  sizes.push_back(num_classes);
  Tensor result = allocate_zeros(site, sizes, kLong);
  const TensorImpl& table = impl_of(kOp, result);
  Picks(site, table, -1, self.unsqueeze(-1), Shape::kElements).scatter(table.view(), {{}, 1});
  return result;
}

}  // namespace tensor
