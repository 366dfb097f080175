#include "src/ops/reduction.h"
#include "src/ops/trace.h"

namespace tensor {
namespace {

using math::End;
using Pair = std::tuple<Tensor, Tensor>;

template <End Which>
Tensor bound(const char* op, Destination destination, const Tensor& self, IntArrayRef dims, bool keepdim) {
  const Reduction reduction(op, self, dims, keepdim);
  return reduction.run<math::ValueBounds>(self, {destination, self.dtype()}, {}, Which == End::kGreatest ? 1 : 0);
}

Pair both_bounds(Destination min, Destination max, const Tensor& self, OptionalIntArrayRef dims, bool keepdim) {
  const Reduction reduction("aminmax", self, *dims, keepdim);
  return reduction.run_pair<math::ValueBounds>(self, Wanted{min, self.dtype()}, Wanted{max, self.dtype()});
}

/// Kernels count positions in 32 bits, so a longer dimension is searched in parts.
template <End Which>
Pair search_in_parts(const char* op, const Tensor& self, int64_t dim) {
  Tensor best;
  Tensor where;
  int64_t first = 0;
  for (const Tensor& part : self.split(kMaxPositions, dim)) {
    const Reduction reduction(op, part, IntArrayRef(dim), /*keepdim=*/false);
    const auto [value, place] =
        reduction.run_pair<math::FirstExtreme<Which>>(part, Wanted{{}, self.dtype()}, Wanted{{}, kLong});
    if (first == 0) {
      best = value;
      where = place;
    } else {
      const Tensor keeps = (Which == End::kGreatest ? value <= best : value >= best) | best.isnan();
      best = best.where(keeps, value);
      where = where.where(keeps, place + first);
    }
    first += kMaxPositions;
  }
  return {best, where};
}

/// `reduction` reduces no dimension of `line` longer than 1 but `dim`.
template <End Which>
Pair search(const Reduction& reduction, const Tensor& line, int64_t dim, const std::optional<Wanted>& values,
            Destination indices) {
  const Wanted places{indices, kLong};
  if (reduction.count() <= kMaxPositions) return reduction.run_pair<math::FirstExtreme<Which>>(line, values, places);
  check_no_write_in_trace(reduction.op(), indices);
  const Tensor computed = with_elements(reduction.op(), line);
  const Untraced untraced;
  const auto [best, where] = search_in_parts<Which>(reduction.op(), computed, dim);
  return reduction.deliver({best, where}, values, places);
}

template <End Which>
Pair extreme_along(const char* op, Destination values, Destination indices, const Tensor& self, int64_t dim,
                   bool keepdim) {
  const Reduction reduction(op, self, IntArrayRef(dim), keepdim);
  return search<Which>(reduction, self, dim, Wanted{values, self.dtype()}, indices);
}

/// Positions count in logical order, so that has to be the order in memory. The leading ones keep the rank.
Tensor as_line(const char* op, const Tensor& self) {
  if (description_of(op, self).rank() <= 1) return self;
  Dims sizes(self.dim(), 1);
  sizes.back() = self.numel();
  const Tensor computed = with_elements(op, self);
  const Untraced untraced;
  return computed.reshape(sizes);
}

template <End Which>
Tensor position(const char* op, Destination destination, const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  if (dim)
    return std::get<1>(search<Which>(Reduction(op, self, IntArrayRef(*dim), keepdim), self, *dim, {}, destination));
  const Tensor line = as_line(op, self);
  return std::get<1>(search<Which>(Reduction(op, line, IntArrayRef(), keepdim), line, -1, {}, destination));
}

}  // namespace

std::tuple<Tensor, Tensor> aminmax(const Tensor& self, OptionalIntArrayRef dims, bool keepdim) {
  return both_bounds({}, {}, self, dims, keepdim);
}
std::tuple<Tensor&, Tensor&> aminmax_out(Tensor& min, Tensor& max, const Tensor& self, OptionalIntArrayRef dims,
                                         bool keepdim) {
  both_bounds(into(min), into(max), self, dims, keepdim);
  return {min, max};
}

Tensor amax(const Tensor& self, IntArrayRef dims, bool keepdim) {
  return bound<End::kGreatest>("amax", {}, self, dims, keepdim);
}
Tensor& amax_out(Tensor& out, const Tensor& self, IntArrayRef dims, bool keepdim) {
  return written(out, bound<End::kGreatest>("amax", into(out), self, dims, keepdim));
}

Tensor argmax(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return position<End::kGreatest>("argmax", {}, self, dim, keepdim);
}
Tensor& argmax_out(Tensor& out, const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return written(out, position<End::kGreatest>("argmax", into(out), self, dim, keepdim));
}

std::tuple<Tensor, Tensor> max(const Tensor& self, int64_t dim, bool keepdim) {
  return extreme_along<End::kGreatest>("max", {}, {}, self, dim, keepdim);
}
std::tuple<Tensor&, Tensor&> max_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim, bool keepdim) {
  extreme_along<End::kGreatest>("max", into(values), into(indices), self, dim, keepdim);
  return {values, indices};
}
Tensor max(const Tensor& self) { return bound<End::kGreatest>("max", {}, self, {}, false); }
Tensor& max_out(Tensor& out, const Tensor& self) {
  return written(out, bound<End::kGreatest>("max", into(out), self, {}, false));
}
Tensor max(const Tensor& a, const Tensor& b) { return maximum(a, b); }
Tensor& max_out(Tensor& out, const Tensor& a, const Tensor& b) { return maximum_out(out, a, b); }

Tensor amin(const Tensor& self, IntArrayRef dims, bool keepdim) {
  return bound<End::kLeast>("amin", {}, self, dims, keepdim);
}
Tensor& amin_out(Tensor& out, const Tensor& self, IntArrayRef dims, bool keepdim) {
  return written(out, bound<End::kLeast>("amin", into(out), self, dims, keepdim));
}

Tensor argmin(const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return position<End::kLeast>("argmin", {}, self, dim, keepdim);
}
Tensor& argmin_out(Tensor& out, const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  return written(out, position<End::kLeast>("argmin", into(out), self, dim, keepdim));
}

std::tuple<Tensor, Tensor> min(const Tensor& self, int64_t dim, bool keepdim) {
  return extreme_along<End::kLeast>("min", {}, {}, self, dim, keepdim);
}
std::tuple<Tensor&, Tensor&> min_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim, bool keepdim) {
  extreme_along<End::kLeast>("min", into(values), into(indices), self, dim, keepdim);
  return {values, indices};
}
Tensor min(const Tensor& self) { return bound<End::kLeast>("min", {}, self, {}, false); }
Tensor& min_out(Tensor& out, const Tensor& self) {
  return written(out, bound<End::kLeast>("min", into(out), self, {}, false));
}
Tensor min(const Tensor& a, const Tensor& b) { return minimum(a, b); }
Tensor& min_out(Tensor& out, const Tensor& a, const Tensor& b) { return minimum_out(out, a, b); }

}  // namespace tensor
