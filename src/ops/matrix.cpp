// Operations on vectors and matrices other than sums of products.

#include "src/ops/map.h"
#include "src/ops/product.h"

namespace tensor {
namespace {

Tensor outer_to(Destination destination, const Tensor& a, const Tensor& b) {
  if (impl_of("outer", a).rank() != 1 || impl_of("outer", b).rank() != 1)
    fail("outer", "both must be vectors, not ", a.sizes(), " and ", b.sizes());
  return run({"outer", math::kFunction<math::Mul>, {a.unsqueeze(1), b}, {}, {}, {}, /*contiguous=*/true}, destination);
}

Tensor cross_to(Destination destination, const Tensor& a, const Tensor& b, std::optional<int64_t> dim) {
  constexpr const char* kOp = "cross";
  const TensorImpl& left = impl_of(kOp, a);
  const TensorImpl& right = impl_of(kOp, b);
  check_device({kOp, left.device()}, right);
  check_same_dtype(kOp, left.dtype, right.dtype);
  if (left.dtype == kBool) fail(kOp, "bool is not supported");
  const IntArrayRef sizes = left.sizes();
  const int64_t along = dim ? wrap_dim(kOp, *dim, left.rank()) : std::ranges::find(sizes, 3) - sizes.begin();
  if (left.rank() != right.rank() || along >= left.rank() || left.sizes()[along] != 3 || right.sizes()[along] != 3)
    fail(kOp, "cannot cross ", left.sizes(), " with ", right.sizes(),
         ": both need a dimension of size 3 in that place");

  const Site site{kOp, left.device()};
  const Dims common = broadcast_sizes(kOp, sizes, right.sizes());
  Output output(site, destination, common, left.dtype);
  output.protect_elementwise(left);
  output.protect_elementwise(right);
  const View views[] = {output.open(), left.view(), right.view()};
  if (checked_numel(kOp, common) == 0) return output.close();
  Dims batch = common;
  batch[along] = 1;
  ProductCall call{{1, 3, 3, {}, {}, {}}, plan_loop(batch, {views, std::size(views)})};
  for (size_t i = 0; i < std::size(views); ++i)
    call.steps[i].column = views[i].strides[along] * views[i].element_bytes();
  backend(site).cross(site, call);
  return output.close();
}

Tensor diag_of(const Tensor& self, int64_t offset) {
  const int64_t rank = impl_of("diag", self).rank();
  if (rank == 2) return self.diagonal(offset).clone();
  if (rank != 1) fail("diag", "it takes a vector or a matrix, not ", self.sizes());
  constexpr int64_t kFarthest = int64_t{1} << 32;
  if (offset < -kFarthest || offset > kFarthest) fail("diag", "a matrix with diagonal ", offset, " overflows");
  const int64_t size = self.size(0) + std::abs(offset);
  Tensor result = self.new_zeros({size, size});
  result.diagonal(offset).copy_(self);
  return result;
}

Tensor triangle_to(const char* op, Destination destination, const Tensor& self, int64_t offset, bool lower) {
  const TensorImpl& input = impl_of(op, self);
  if (input.rank() < 2) fail(op, "it takes matrices, not ", input.sizes());
  const Site site{op, input.device()};
  Output output(site, destination, input.sizes(), input.dtype);
  output.protect_elementwise(input);
  const View result = output.open();
  if (input.numel() == 0) return output.close();

  const int64_t rows = self.size(-2);
  const int64_t columns = self.size(-1);
  const Dims sizes{rows, columns};
  const Dims strides{-1, 1};
  const View diagonals{result.data, kByte, sizes, strides};
  const int64_t edge = std::clamp(offset, -rows, columns);
  backend(site).band(
      site, {plan_loop(result.sizes, {result, input.view(), diagonals}), lower ? -rows : edge, lower ? edge : columns});
  return output.close();
}

/// The norms of the differences, for so many rows at a time that those stay small.
void distances_by_norms(const Tensor& result, const Tensor& a, const Tensor& b, double p) {
  constexpr int64_t kMostDifferences = 1 << 24;
  const int64_t rows = result.size(-2);
  const int64_t step = ceil_div(kMostDifferences / (result.numel() / rows) + 1, a.size(-1));
  for (int64_t row = 0; row < rows; row += step)
    result.slice(-2, row, row + step)
        .copy_(linalg_vector_norm(a.slice(-2, row, row + step).unsqueeze(-2) - b.unsqueeze(-3), p, -1));
}

}  // namespace

Tensor outer(const Tensor& a, const Tensor& b) { return outer_to({}, a, b); }
Tensor& outer_out(Tensor& out, const Tensor& a, const Tensor& b) { return written(out, outer_to(into(out), a, b)); }

Tensor cross(const Tensor& a, const Tensor& b, std::optional<int64_t> dim) { return cross_to({}, a, b, dim); }
Tensor& cross_out(Tensor& out, const Tensor& a, const Tensor& b, std::optional<int64_t> dim) {
  return written(out, cross_to(into(out), a, b, dim));
}

Tensor diag(const Tensor& self, int64_t offset) { return diag_of(self, offset); }
Tensor& diag_out(Tensor& out, const Tensor& self, int64_t offset) {
  return written(out, deliver("diag", into(out), diag_of(self, offset)));
}

Tensor trace(const Tensor& self) {
  if (impl_of("trace", self).rank() != 2) fail("trace", "it takes a matrix, not ", self.sizes());
  return self.diagonal().sum();
}

Tensor tril(const Tensor& self, int64_t offset) { return triangle_to("tril", {}, self, offset, /*lower=*/true); }
Tensor& tril_(Tensor& self, int64_t offset) {
  return written(self, triangle_to("tril", in_place(self), self, offset, /*lower=*/true));
}
Tensor& tril_out(Tensor& out, const Tensor& self, int64_t offset) {
  return written(out, triangle_to("tril", into(out), self, offset, /*lower=*/true));
}
Tensor triu(const Tensor& self, int64_t offset) { return triangle_to("triu", {}, self, offset, /*lower=*/false); }
Tensor& triu_(Tensor& self, int64_t offset) {
  return written(self, triangle_to("triu", in_place(self), self, offset, /*lower=*/false));
}
Tensor& triu_out(Tensor& out, const Tensor& self, int64_t offset) {
  return written(out, triangle_to("triu", into(out), self, offset, /*lower=*/false));
}

Tensor cdist(const Tensor& a, const Tensor& b, double p, std::optional<int64_t> mode) {
  constexpr const char* kOp = "cdist";
  const TensorImpl& left = impl_of(kOp, a);
  const TensorImpl& right = impl_of(kOp, b);
  const Site site{kOp, left.device()};
  check_device(site, right);
  if (left.rank() < 2 || right.rank() < 2 || a.size(-1) != b.size(-1))
    fail(kOp, "cannot compare the rows of ", left.sizes(), " and ", right.sizes());
  check_same_dtype(kOp, left.dtype, right.dtype);
  check_floating(kOp, left.dtype);
  if (!(p >= 0)) fail(kOp, "p must not be negative, and is ", Scalar(p));
  if (mode && (*mode < 0 || *mode > 2)) fail(kOp, "the mode must be 0, 1 or 2, not ", *mode);
  Dims sizes = broadcast_sizes(kOp, left.sizes().slice(0, left.rank() - 2), right.sizes().slice(0, right.rank() - 2));
  sizes.append({a.size(-2), b.size(-2)});
  if (left.numel() == 0 || right.numel() == 0) return a.new_zeros(sizes);

  const ScalarType computed = math::compute_dtype(left.dtype);
  const Tensor x = a.to(computed);
  const Tensor y = b.to(computed);
  Tensor result = allocate(kOp, sizes, computed, site.device);
  if (p == 2 && mode == 1) {
    matmul_out(result, x * -2, y.mT())
        .add_(x.square().sum(-1, true))
        .add_(y.square().sum(-1).unsqueeze(-2))
        .clamp_min_(0)
        .sqrt_();
  } else if (p == 2 && computed == kFloat) {
    Product product{Matrices(impl_of(kOp, result).view()), Matrices(impl_of(kOp, x).view()),
                    Matrices(impl_of(kOp, y.mT()).view())};
    product.distance = true;
    compute(site, product);
  } else {
    distances_by_norms(result, x, y, p);
  }
  return result.to(left.dtype);
}

}  // namespace tensor
