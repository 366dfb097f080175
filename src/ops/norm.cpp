#include <cmath>

#include "src/ops/map.h"
#include "src/ops/reduction.h"

namespace tensor {
namespace {

Tensor reduce_to_norm(const Reduction& reduction, Destination destination, const Tensor& self, double p,
                      std::optional<ScalarType> dtype) {
  const ScalarType own = self.dtype();
  const ScalarType result = dtype.value_or(own);
  check_floating(reduction.op(), own);
  if (promoteTypes(own, result) != result) fail(reduction.op(), "cannot narrow ", own, " to ", result);
  if (std::isnan(p)) fail(reduction.op(), "p is NaN");

  if (std::isinf(p)) return reduction.run<math::MagnitudeBounds>(self, {destination, result}, {}, p > 0 ? 1 : 0);
  const Wanted wanted{destination, result, p < 0 ? std::nullopt : std::optional<Scalar>(0)};
  if (p == 0) return reduction.run<math::NonzeroCount>(self, wanted);
  if (p == 1) return reduction.run<math::OneNorm>(self, wanted);
  if (p == 2) return reduction.run<math::TwoNorm>(self, wanted);
  // The powers are only as precise as the type they are computed in.
  const Tensor input = result == kDouble ? self.to(kDouble) : self;
  if (p == 3) return reduction.run<math::ThreeNorm>(input, wanted, {.power = p});
  return reduction.run<math::PowerNorm>(input, wanted, {.power = p});
}

Tensor linalg_vector_norm_to(Destination destination, const Tensor& self, const Scalar& p, OptionalIntArrayRef dims,
                             bool keepdim, std::optional<ScalarType> dtype) {
  return reduce_to_norm(Reduction("linalg_vector_norm", self, *dims, keepdim), destination, self, p.toDouble(), dtype);
}

Tensor norm_to(Destination destination, const Tensor& self, const std::optional<Scalar>& p, IntArrayRef dims,
               bool keepdim, std::optional<ScalarType> dtype) {
  return reduce_to_norm(Reduction("norm", self, dims, keepdim), destination, self, p ? p->toDouble() : 2, dtype);
}

Tensor renorm_to(Destination destination, const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  const TensorImpl& input = description_of("renorm", self);
  if (input.rank() < 2) fail("renorm", "needs at least 2 dimensions, but the sizes are ", input.sizes());
  if (!(p.toDouble() > 0 && maxnorm.toDouble() >= 0))
    fail("renorm", "needs p > 0 and maxnorm >= 0, but got ", p, " and ", maxnorm);
  const Reduction slices("renorm", self, DimSet().set().reset(wrap_dim("renorm", dim, input.rank())), /*keepdim=*/true);
  const Tensor norms = reduce_to_norm(slices, {}, self, p.toDouble(), math::compute_dtype(input.dtype));
  const Tensor factors = where(norms > maxnorm, maxnorm / (norms + 1e-7), 1);
  return run({"renorm", math::kFunction<math::Mul>, {self, factors}, {}, {}, input.dtype, /*contiguous=*/true},
             destination);
}

}  // namespace

Tensor linalg_vector_norm(const Tensor& self, const Scalar& p, OptionalIntArrayRef dims, bool keepdim,
                          std::optional<ScalarType> dtype) {
  return linalg_vector_norm_to({}, self, p, dims, keepdim, dtype);
}
Tensor& linalg_vector_norm_out(Tensor& out, const Tensor& self, const Scalar& p, OptionalIntArrayRef dims, bool keepdim,
                               std::optional<ScalarType> dtype) {
  return written(out, linalg_vector_norm_to(into(out), self, p, dims, keepdim, dtype));
}

Tensor norm(const Tensor& self, const std::optional<Scalar>& p, IntArrayRef dims, bool keepdim,
            std::optional<ScalarType> dtype) {
  return norm_to({}, self, p, dims, keepdim, dtype);
}
Tensor& norm_out(Tensor& out, const Tensor& self, const std::optional<Scalar>& p, IntArrayRef dims, bool keepdim,
                 std::optional<ScalarType> dtype) {
  return written(out, norm_to(into(out), self, p, dims, keepdim, dtype));
}
Tensor norm(const Tensor& self, const std::optional<Scalar>& p, std::optional<ScalarType> dtype) {
  return norm_to({}, self, p, {}, false, dtype);
}

Tensor dist(const Tensor& a, const Tensor& b, const Scalar& p) {
  const Tensor difference = run({"dist", math::kFunction<math::Sub>, {a, b}}, {});
  return reduce_to_norm(Reduction("dist", difference, IntArrayRef(), /*keepdim=*/false), {}, difference, p.toDouble(),
                        {});
}

Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return renorm_to({}, self, p, dim, maxnorm);
}
Tensor& renorm_(Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return written(self, renorm_to(in_place(self), self, p, dim, maxnorm));
}
Tensor& renorm_out(Tensor& out, const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm) {
  return written(out, renorm_to(into(out), self, p, dim, maxnorm));
}

}  // namespace tensor
