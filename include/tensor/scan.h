#pragma once

#include <optional>
#include <tuple>

#include "tensor/tensor_base.h"

// Running results along one dimension. They are contiguous and have the input's sizes.
namespace tensor {

/// Running sums, each rounded once. The input is first cast to `dtype`, which is int64 by default for integers.
TENSOR_API Tensor cumsum(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& cumsum_(Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& cumsum_out(Tensor& out, const Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});

/// Running products, in the same way.
TENSOR_API Tensor cumprod(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& cumprod_(Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& cumprod_out(Tensor& out, const Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});

/// The greatest value so far and its int64 position. A NaN beats every number, and a tie goes to the later position.
TENSOR_API std::tuple<Tensor, Tensor> cummax(const Tensor& self, int64_t dim);
TENSOR_API std::tuple<Tensor&, Tensor&> cummax_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim);

/// The least value so far, in the same way.
TENSOR_API std::tuple<Tensor, Tensor> cummin(const Tensor& self, int64_t dim);
TENSOR_API std::tuple<Tensor&, Tensor&> cummin_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim);

namespace detail {

template <class Self>
class ScanMethods : public Methods<Self, ScanMethods<Self>> {
  TENSOR_METHODS_OF(ScanMethods)
  Self cumsum(int64_t dim, std::optional<ScalarType> dtype = {}) const { TENSOR_FORWARD(cumsum, self(), dim, dtype); }
  Self& cumsum_(int64_t dim, std::optional<ScalarType> dtype = {}) const {
    TENSOR_FORWARD(cumsum_, target(), dim, dtype);
  }
  Self cumprod(int64_t dim, std::optional<ScalarType> dtype = {}) const { TENSOR_FORWARD(cumprod, self(), dim, dtype); }
  Self& cumprod_(int64_t dim, std::optional<ScalarType> dtype = {}) const {
    TENSOR_FORWARD(cumprod_, target(), dim, dtype);
  }
  std::tuple<Self, Self> cummax(int64_t dim) const { TENSOR_FORWARD(cummax, self(), dim); }
  std::tuple<Self, Self> cummin(int64_t dim) const { TENSOR_FORWARD(cummin, self(), dim); }
};

}  // namespace detail
}  // namespace tensor
