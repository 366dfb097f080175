#pragma once

#include <concepts>
#include <optional>

#include "tensor/operand.h"

// Reductions over `dims`, or over everything if `dims` is empty or absent. With `keepdim` the reduced dimensions
// stay, with size 1. A `dtype` converts the input first and is the result's; an `out` tensor's dtype acts as one.
namespace tensor {

/// The sum. Integers and bool give int64.
TENSOR_API Tensor sum(const Tensor& self, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor sum(const Tensor& self, OptionalIntArrayRef dims, bool keepdim = false,
                      std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& sum_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims = {}, bool keepdim = false,
                           std::optional<ScalarType> dtype = {});
template <detail::SpelledDtype Dtype>
Tensor& sum_out(Tensor& out, const Tensor& self, Dtype dtype) {
  return sum_out(out, self, {}, false, dtype);
}

/// The product. Integers and bool give int64.
TENSOR_API Tensor prod(const Tensor& self, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor prod(const Tensor& self, OptionalIntArrayRef dims, bool keepdim = false,
                       std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& prod_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims = {}, bool keepdim = false,
                            std::optional<ScalarType> dtype = {});
template <detail::SpelledDtype Dtype>
Tensor& prod_out(Tensor& out, const Tensor& self, Dtype dtype) {
  return prod_out(out, self, {}, false, dtype);
}

/// The mean, in a float type.
TENSOR_API Tensor mean(const Tensor& self, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor mean(const Tensor& self, OptionalIntArrayRef dims, bool keepdim = false,
                       std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& mean_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims = {}, bool keepdim = false,
                            std::optional<ScalarType> dtype = {});
template <detail::SpelledDtype Dtype>
Tensor& mean_out(Tensor& out, const Tensor& self, Dtype dtype) {
  return mean_out(out, self, {}, false, dtype);
}

/// What `var` and `std` subtract from the count before dividing by it: a number, or `true` for 1 and `false` for 0.
class Correction {
 public:
  Correction() = default;
  Correction(std::nullopt_t /*one*/) {}
  template <class T>
    requires std::is_convertible_v<T, Scalar>
  Correction(const T& value) : value_(Scalar(value).toDouble()) {}
  Correction(const std::optional<Scalar>& value) : value_(value ? value->toDouble() : 1) {}

  double value() const { return value_; }

 private:
  double value_ = 1;
};

/// The variance. A lone bool is `unbiased`, and a lone integer is a dimension.
TENSOR_API Tensor var(const Tensor& self, OptionalIntArrayRef dims = {}, Correction correction = {},
                      bool keepdim = false);
TENSOR_API Tensor& var_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims = {}, Correction correction = {},
                           bool keepdim = false);
template <std::same_as<bool> Bool, class Result = Tensor>
Result var(const Tensor& self, Bool unbiased) {
  return var(self, {}, unbiased);
}

/// The square root of the variance.
TENSOR_API Tensor std(const Tensor& self, OptionalIntArrayRef dims = {}, Correction correction = {},
                      bool keepdim = false);
TENSOR_API Tensor& std_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims = {}, Correction correction = {},
                           bool keepdim = false);
template <std::same_as<bool> Bool, class Result = Tensor>
Result std(const Tensor& self, Bool unbiased) {
  return tensor::std(self, {}, unbiased);
}

/// log(sum(exp(x))) without overflow on the way.
TENSOR_API Tensor logsumexp(const Tensor& self, IntArrayRef dims, bool keepdim = false);
TENSOR_API Tensor& logsumexp_out(Tensor& out, const Tensor& self, IntArrayRef dims, bool keepdim = false);

/// Whether every element is non-zero: bool, or uint8 for a uint8 input. An empty list of dimensions reduces none.
TENSOR_API Tensor all(const Tensor& self);
TENSOR_API Tensor all(const Tensor& self, OptionalIntArrayRef dims, bool keepdim = false);
TENSOR_API Tensor& all_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims = std::nullopt,
                           bool keepdim = false);

/// Whether some element is non-zero, with the conventions of `all`.
TENSOR_API Tensor any(const Tensor& self);
TENSOR_API Tensor any(const Tensor& self, OptionalIntArrayRef dims, bool keepdim = false);
TENSOR_API Tensor& any_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims = std::nullopt,
                           bool keepdim = false);

/// The number of non-zero elements, as int64.
TENSOR_API Tensor count_nonzero(const Tensor& self, OptionalIntArrayRef dims = {});
TENSOR_API Tensor& count_nonzero_out(Tensor& out, const Tensor& self, OptionalIntArrayRef dims = {});

/// Whether the sizes are the same and every pair of elements is equal. Waits for the GPU.
TENSOR_API bool equal(const Tensor& a, const Tensor& b);
/// Whether `isclose` holds everywhere. Waits for the GPU.
TENSOR_API bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
                         bool equal_nan = false);
/// Whether a tensor's only element is non-zero. Waits for the GPU.
TENSOR_API bool is_nonzero(const Tensor& self);

namespace detail {

template <class Self>
class ReduceMethods : public Methods<Self, ReduceMethods<Self>> {
  TENSOR_METHODS_OF(ReduceMethods)
  Self sum(std::optional<ScalarType> dtype = {}) const { TENSOR_FORWARD(sum, self(), dtype); }
  Self sum(OptionalIntArrayRef dims, bool keepdim = false, std::optional<ScalarType> dtype = {}) const {
    TENSOR_FORWARD(sum, self(), dims, keepdim, dtype);
  }
  Self prod(std::optional<ScalarType> dtype = {}) const { TENSOR_FORWARD(prod, self(), dtype); }
  Self prod(OptionalIntArrayRef dims, bool keepdim = false, std::optional<ScalarType> dtype = {}) const {
    TENSOR_FORWARD(prod, self(), dims, keepdim, dtype);
  }
  Self mean(std::optional<ScalarType> dtype = {}) const { TENSOR_FORWARD(mean, self(), dtype); }
  Self mean(OptionalIntArrayRef dims, bool keepdim = false, std::optional<ScalarType> dtype = {}) const {
    TENSOR_FORWARD(mean, self(), dims, keepdim, dtype);
  }
  Self var(OptionalIntArrayRef dims = {}, Correction correction = {}, bool keepdim = false) const {
    TENSOR_FORWARD(var, self(), dims, correction, keepdim);
  }
  Self var(std::same_as<bool> auto unbiased) const { return var({}, unbiased); }
  Self std(OptionalIntArrayRef dims = {}, Correction correction = {}, bool keepdim = false) const {
    TENSOR_FORWARD(std, self(), dims, correction, keepdim);
  }
  Self std(std::same_as<bool> auto unbiased) const { return std({}, unbiased); }
  Self logsumexp(IntArrayRef dims, bool keepdim = false) const { TENSOR_FORWARD(logsumexp, self(), dims, keepdim); }
  Self all() const { TENSOR_FORWARD(all, self()); }
  Self all(OptionalIntArrayRef dims, bool keepdim = false) const { TENSOR_FORWARD(all, self(), dims, keepdim); }
  Self any() const { TENSOR_FORWARD(any, self()); }
  Self any(OptionalIntArrayRef dims, bool keepdim = false) const { TENSOR_FORWARD(any, self(), dims, keepdim); }
  Self count_nonzero(OptionalIntArrayRef dims = {}) const { TENSOR_FORWARD(count_nonzero, self(), dims); }
  bool equal(const Self& other) const { TENSOR_FORWARD(equal, self(), other); }
  bool allclose(const Self& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const {
    TENSOR_FORWARD(allclose, self(), other, rtol, atol, equal_nan);
  }
  bool is_nonzero() const { TENSOR_FORWARD(is_nonzero, self()); }
};

}  // namespace detail
}  // namespace tensor
