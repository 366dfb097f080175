// Runs of equal neighbours. Their values alone take one pass; counts and inverses a comparison, a compaction and a
// scan.

#include "src/ops/map.h"
#include "src/ops/mask.h"

namespace tensor {
namespace {

using Triple = std::tuple<Tensor, Tensor, Tensor>;

/// Whether each slice along `dim` differs from the one before it. The first does.
Tensor run_starts(const char* op, const Tensor& self, int64_t dim) {
  const int64_t length = self.size(dim);
  Tensor starts = self.new_empty({length}, kBool);
  starts.slice(0, 0, 1).fill_(true);
  if (length < 2) return starts;
  Tensor rest = starts.slice(0, 1);
  const Tensor differs = run({op, math::kFunction<math::Differs>, {self.slice(dim, 0, -1), self.slice(dim, 1)}},
                             self.dim() == 1 ? into(rest) : Destination());
  if (differs.defined()) any_out(rest, differs.movedim(dim, 0).flatten(1), 1);
  return starts;
}

Tensor drop_repeats(const char* op, const Tensor& vector) {
  const Site site{op, vector.device()};
  if (site.device.is_cuda()) check_may_wait(op);
  const Tensor dense = vector.contiguous();
  const int64_t size = dense.numel();
  const Tensor kept = dense.new_empty({size});
  const int64_t count =
      backend(site).drop_repeats(site, {impl_of(op, dense).data(), dense.dtype(), size, impl_of(op, kept).data()});
  kept.resize_({count});
  // A result holds on to at most twice its own memory.
  return 2 * count < size ? kept.clone() : kept;
}

Triple merge_runs(const char* op, const Tensor& self, int64_t dim, bool return_inverse, bool return_counts) {
  if (self.dim() == 1 && self.numel() > 0 && !return_inverse && !return_counts)
    return {drop_repeats(op, self), self.new_empty({0}, kLong), self.new_empty({0}, kLong)};
  const Tensor starts = run_starts(op, self, dim);
  Tensor values;
  Tensor counts = starts.new_empty({0}, kLong);
  if (self.dim() == 1 && !return_counts) {
    values = select_masked(op, {}, self, starts);
  } else {
    const Tensor firsts = list_nonzero(op, {}, starts).select(1, 0);
    values = self.index_select(dim, firsts);
    if (return_counts && firsts.numel() > 0) counts = constant_pad_nd(firsts, {-1, 1}, starts.numel()).sub_(firsts);
  }
  if (return_inverse) starts.slice(0, 0, 1).fill_(false);
  return {values, return_inverse ? starts.cumsum(0) : starts.new_empty({0}, kLong), counts};
}

}  // namespace

std::tuple<Tensor, Tensor, Tensor> unique(const Tensor& self, bool return_inverse, bool return_counts) {
  check_not_tracing("unique");
  check_sort_length("unique", impl_of("unique", self).numel());
  const auto [sorted, positions] = self.reshape({self.numel()}).sort();
  auto [values, inverse, counts] = merge_runs("unique", sorted, 0, return_inverse, return_counts);
  if (return_inverse) inverse = empty_like(inverse).index_copy_(0, positions, inverse).view(self.sizes());
  return {values, inverse, counts};
}

std::tuple<Tensor, Tensor, Tensor> unique_consecutive(const Tensor& self, bool return_inverse, bool return_counts,
                                                      std::optional<int64_t> dim) {
  constexpr const char* kOp = "unique_consecutive";
  check_not_tracing(kOp);
  const TensorImpl& input = impl_of(kOp, self);
  const int64_t along = wrap_dim(kOp, dim.value_or(0), input.rank());
  if (dim && input.rank() > 0) return merge_runs(kOp, self, along, return_inverse, return_counts);
  auto [values, inverse, counts] = merge_runs(kOp, self.reshape({input.numel()}), 0, return_inverse, return_counts);
  return {values, return_inverse ? inverse.view(input.sizes()) : inverse, counts};
}

std::tuple<Tensor&, Tensor&, Tensor&> unique_consecutive_out(Tensor& values, Tensor& inverse, Tensor& counts,
                                                             const Tensor& self, bool return_inverse,
                                                             bool return_counts, std::optional<int64_t> dim) {
  constexpr const char* kOp = "unique_consecutive";
  const auto [first, second, third] = unique_consecutive(self, return_inverse, return_counts, dim);
  const Site site{kOp, self.device()};
  Output outputs[] = {{site, into(values), first.sizes(), first.dtype()},
                      {site, into(inverse), second.sizes(), kLong},
                      {site, into(counts), third.sizes(), kLong}};
  for (int i = 0; i < 3; ++i) outputs[i].keep_apart_from(outputs[(i + 1) % 3]);
  deliver(kOp, into(values), first);
  deliver(kOp, into(inverse), second);
  deliver(kOp, into(counts), third);
  return {values, inverse, counts};
}

}  // namespace tensor
