#pragma once

#include <optional>

#include "tensor/scalar.h"
#include "tensor/tensor_base.h"

// Vector norms of float tensors: sum(|x|^p)^(1/p) for any real p, the number of non-zeros for 0, and the greatest
// or least magnitude for an infinity. A norm that fits its dtype never overflows or underflows on the way.
namespace tensor {

/// The norm over `dims`, or over everything.
TENSOR_API Tensor linalg_vector_norm(const Tensor& self, const Scalar& p = 2, OptionalIntArrayRef dims = {},
                                     bool keepdim = false, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& linalg_vector_norm_out(Tensor& out, const Tensor& self, const Scalar& p = 2,
                                          OptionalIntArrayRef dims = {}, bool keepdim = false,
                                          std::optional<ScalarType> dtype = {});

/// The same, with 2 for an absent `p`.
TENSOR_API Tensor norm(const Tensor& self, const std::optional<Scalar>& p = {}, IntArrayRef dims = {},
                       bool keepdim = false, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor norm(const Tensor& self, const std::optional<Scalar>& p, std::optional<ScalarType> dtype);
TENSOR_API Tensor& norm_out(Tensor& out, const Tensor& self, const std::optional<Scalar>& p = {}, IntArrayRef dims = {},
                            bool keepdim = false, std::optional<ScalarType> dtype = {});
template <detail::SpelledDtype Dtype>
Tensor& norm_out(Tensor& out, const Tensor& self, const std::optional<Scalar>& p, Dtype dtype) {
  return norm_out(out, self, p, {}, false, dtype);
}

/// The norm of a - b.
TENSOR_API Tensor dist(const Tensor& a, const Tensor& b, const Scalar& p = 2);

/// Scales down each slice along `dim` whose norm exceeds `maxnorm`, by maxnorm / (norm + 1e-7).
TENSOR_API Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm);
TENSOR_API Tensor& renorm_(Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm);
TENSOR_API Tensor& renorm_out(Tensor& out, const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm);

namespace detail {

template <class Self>
class NormMethods : public Methods<Self, NormMethods<Self>> {
  TENSOR_METHODS_OF(NormMethods)
  Self norm(const std::optional<Scalar>& p = {}, IntArrayRef dims = {}, bool keepdim = false,
            std::optional<ScalarType> dtype = {}) const {
    TENSOR_FORWARD(norm, self(), p, dims, keepdim, dtype);
  }
  Self norm(const std::optional<Scalar>& p, std::optional<ScalarType> dtype) const {
    TENSOR_FORWARD(norm, self(), p, dtype);
  }
  Self dist(const Self& other, const Scalar& p = 2) const { TENSOR_FORWARD(dist, self(), other, p); }
  Self renorm(const Scalar& p, int64_t dim, const Scalar& maxnorm) const {
    TENSOR_FORWARD(renorm, self(), p, dim, maxnorm);
  }
  Self& renorm_(const Scalar& p, int64_t dim, const Scalar& maxnorm) const {
    TENSOR_FORWARD(renorm_, target(), p, dim, maxnorm);
  }
};

}  // namespace detail
}  // namespace tensor
