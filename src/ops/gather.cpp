#include "src/core/elements.h"
#include "src/ops/picks.h"

namespace tensor {
namespace {

using Negatives = Picks::Negatives;
using Shape = Picks::Shape;

Tensor gather_to(const char* op, Destination destination, const Tensor& self, int64_t dim, const Tensor& index,
                 Shape shape, Negatives negatives = Negatives::kRefused) {
  const TensorImpl& table = impl_of(op, self);
  Picks picks({op, table.device()}, table, dim, index, shape, negatives);
  const bool lone = shape == Shape::kSlices && table.rank() == 0;
  if (lone && index.numel() != 1) fail(op, "a 0-dimensional tensor takes one index, not ", index.numel());
  Output output(picks.site(), destination, lone ? IntArrayRef() : picks.sizes(), table.dtype);
  output.protect(table);
  output.protect(impl_of(op, index));
  const View values = output.open();
  picks.gather(values, table.view());
  return output.close();
}

Tensor flattened(const char* op, const Tensor& tensor) { return tensor.reshape({impl_of(op, tensor).numel()}); }

Tensor take_to(const char* op, Destination destination, const Tensor& self, const Tensor& index) {
  const Tensor values =
      gather_to(op, {}, flattened(op, self), 0, flattened(op, index), Shape::kSlices, Negatives::kFromEnd);
  return deliver(op, destination, values.view(index.sizes()));
}

Tensor take_along_dim_to(Destination destination, const Tensor& self, const Tensor& indices,
                         std::optional<int64_t> along) {
  constexpr const char* kOp = "take_along_dim";
  if (!along) return take_to(kOp, destination, self, flattened(kOp, indices));
  const int64_t rank = impl_of(kOp, self).rank();
  if (impl_of(kOp, indices).rank() != rank)
    fail(kOp, "the ranks of ", self.sizes(), " and of the indices, ", indices.sizes(), ", differ");
  const int64_t dim = wrap_dim(kOp, *along, rank);
  const auto broadcast = [&](const Tensor& tensor, const Tensor& other) {
    Dims sizes = other.sizes();
    if (rank > 0) sizes[dim] = tensor.size(dim);
    return tensor.expand(broadcast_sizes(kOp, tensor.sizes(), sizes));
  };
  return gather_to(kOp, destination, broadcast(self, indices), dim, broadcast(indices, self), Shape::kElements,
                   Negatives::kFromEnd);
}

constexpr const char* kRepeat = "repeat_interleave";

void check_total(int64_t total, std::optional<int64_t> output_size) {
  if (output_size && *output_size != total)
    throw_if_fault(kRepeat, {math::FaultKind::kWrongTotal, total, *output_size});
}

/// Fetches the total, and in the same wait what shows whether it means anything.
int64_t checked_total(const Tensor& repeats, const Tensor& ends) {
  const std::vector<int64_t> found = stack({ends[-1], repeats.min(), ends.min()}).to_vector<int64_t>();
  if (found[1] < 0) throw_if_fault(kRepeat, {math::FaultKind::kBadRepeatCount, found[1]});
  if (found[2] < 0) fail(kRepeat, "the total of the counts overflows");
  return found[0];
}

}  // namespace

Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  return gather_to("index_select", {}, self, dim, index, Shape::kSlices);
}
Tensor& index_select_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index) {
  return written(out, gather_to("index_select", into(out), self, dim, index, Shape::kSlices));
}

Tensor gather(const Tensor& self, int64_t dim, const Tensor& index, bool /*sparse_grad*/) {
  return gather_to("gather", {}, self, dim, index, Shape::kElements);
}
Tensor& gather_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, bool /*sparse_grad*/) {
  return written(out, gather_to("gather", into(out), self, dim, index, Shape::kElements));
}

Tensor take(const Tensor& self, const Tensor& index) { return take_to("take", {}, self, index); }
Tensor& take_out(Tensor& out, const Tensor& self, const Tensor& index) {
  return written(out, take_to("take", into(out), self, index));
}

Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim) {
  return take_along_dim_to({}, self, indices, dim);
}
Tensor& take_along_dim_out(Tensor& out, const Tensor& self, const Tensor& indices, std::optional<int64_t> dim) {
  return written(out, take_along_dim_to(into(out), self, indices, dim));
}

Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t /*padding_idx*/, bool /*scale_grad_by_freq*/,
                 bool /*sparse*/) {
  constexpr const char* kOp = "embedding";
  if (impl_of(kOp, weight).rank() != 2) fail(kOp, "the weight must be a matrix, but has sizes ", weight.sizes());
  Dims sizes = impl_of(kOp, indices).sizes();
  sizes.push_back(weight.size(1));
  return gather_to(kOp, {}, weight, 0, flattened(kOp, indices), Shape::kSlices).view(sizes);
}

Tensor& embedding_out(Tensor& out, const Tensor& weight, const Tensor& indices, int64_t /*padding_idx*/,
                      bool /*scale_grad_by_freq*/, bool /*sparse*/) {
  return written(out, deliver("embedding", into(out), embedding(weight, indices)));
}

Tensor& repeat_interleave_out(Tensor& out, const Tensor& repeats, std::optional<int64_t> output_size) {
  return written(out, deliver(kRepeat, into(out), repeat_interleave(repeats, output_size)));
}

Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size) {
  check_not_tracing(kRepeat);
  const TensorImpl& counts = impl_of(kRepeat, repeats);
  const Site site{kRepeat, counts.device()};
  if (counts.rank() != 1 || (counts.dtype != kLong && counts.dtype != kInt)) {
    fail(kRepeat, "the counts must be a vector of int64 or int32, not ", counts.dtype, " ", counts.sizes());
  }
  if (counts.dtype == kInt && counts.numel() > INT32_MAX)
    fail(kRepeat, "int32 cannot number ", counts.numel(), " counts");
  if (counts.numel() == 0) {
    check_total(0, output_size);
    return repeats.new_empty({0});
  }
  const Tensor ends = repeats.cumsum(0);
  const int64_t total = output_size ? *output_size : checked_total(repeats, ends);
  Tensor result = allocate(kRepeat, total, counts.dtype, site.device);
  backend(site).number_runs(
      site, {impl_of(kRepeat, ends).data(), counts.numel(), impl_of(kRepeat, result).data(), counts.dtype, total});
  return result;
}

Tensor repeat_interleave(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim,
                         std::optional<int64_t> output_size) {
  const Tensor source = !dim || impl_of(kRepeat, self).rank() == 0 ? flattened(kRepeat, self) : self;
  const int64_t along = wrap_dim(kRepeat, dim.value_or(0), source.dim());
  const TensorImpl& counts = impl_of(kRepeat, repeats);
  check_device({kRepeat, source.device()}, counts);
  if (counts.rank() > 1 || !broadcasts_to(counts.sizes(), source.size(along))) {
    fail(kRepeat, "counts of sizes ", counts.sizes(), " do not fit dimension ", along, " of ", source.sizes());
  }
  return gather_to(kRepeat, {}, source, along, repeat_interleave(repeats.expand({source.size(along)}), output_size),
                   Shape::kSlices);
}

Tensor repeat_interleave(const Tensor& self, int64_t repeats, std::optional<int64_t> dim,
                         std::optional<int64_t> output_size) {
  const Tensor source = !dim || impl_of(kRepeat, self).rank() == 0 ? flattened(kRepeat, self) : self;
  const int64_t along = wrap_dim(kRepeat, dim.value_or(0), source.dim());
  Dims sizes = source.sizes();
  if (repeats < 0 || __builtin_mul_overflow(sizes[along], repeats, &sizes[along]))
    throw_if_fault(kRepeat, {math::FaultKind::kBadRepeatCount, repeats});
  check_total(sizes[along], output_size);
  // A strided copy needs one more dimension.
  if (source.dim() == kMaxRank)
    return repeat_interleave(source, full({}, repeats, source.device()), along, sizes[along]);
  Tensor result = allocate(kRepeat, sizes, source.dtype(), source.device());
  copy_elements({kRepeat, source.device()},
                impl_of(kRepeat, result.unflatten(along, {source.size(along), repeats})).view(),
                impl_of(kRepeat, source.unsqueeze(along + 1)).view());
  return result;
}

}  // namespace tensor
