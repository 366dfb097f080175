#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "tensor/scalar.h"
#include "tensor/tensor_base.h"

namespace tensor {

/// A tensor whose elements are not initialised.
TENSOR_API Tensor empty(IntArrayRef sizes, const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});
/// The same with the given strides, none negative.
TENSOR_API Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {});
/// All zeros.
TENSOR_API Tensor zeros(IntArrayRef sizes, const TensorOptions& options = {});
TENSOR_API Tensor& zeros_out(Tensor& out, IntArrayRef sizes);
/// All ones.
TENSOR_API Tensor ones(IntArrayRef sizes, const TensorOptions& options = {});
TENSOR_API Tensor& ones_out(Tensor& out, IntArrayRef sizes);
/// All `value`. Without a dtype it is bool, int64 or the default dtype, as the value suggests.
TENSOR_API Tensor full(IntArrayRef sizes, const Scalar& value, const TensorOptions& options = {});
TENSOR_API Tensor& full_out(Tensor& out, IntArrayRef sizes, const Scalar& value);
/// A 0-dimensional tensor.
TENSOR_API Tensor scalar_tensor(const Scalar& value, const TensorOptions& options = {});

/// The `_like` forms take their sizes, their order in memory and whatever `options` leaves open from `self`.
TENSOR_API Tensor empty_like(const Tensor& self, const TensorOptions& options = {},
                             std::optional<MemoryFormat> format = {});
TENSOR_API Tensor zeros_like(const Tensor& self, const TensorOptions& options = {},
                             std::optional<MemoryFormat> format = {});
TENSOR_API Tensor ones_like(const Tensor& self, const TensorOptions& options = {},
                            std::optional<MemoryFormat> format = {});
TENSOR_API Tensor full_like(const Tensor& self, const Scalar& value, const TensorOptions& options = {},
                            std::optional<MemoryFormat> format = {});

/// start, start + step, ... short of `end`. Without a dtype it is int64 if all three are integers.
TENSOR_API Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, const TensorOptions& options = {});
TENSOR_API Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options = {});
TENSOR_API Tensor arange(const Scalar& end, const TensorOptions& options = {});
TENSOR_API Tensor& arange_out(Tensor& out, const Scalar& start, const Scalar& end, const Scalar& step);
TENSOR_API Tensor& arange_out(Tensor& out, const Scalar& end);
/// `steps` evenly spaced values, of which the first is `start` and the last is `end`.
TENSOR_API Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps, const TensorOptions& options = {});
TENSOR_API Tensor& linspace_out(Tensor& out, const Scalar& start, const Scalar& end, int64_t steps);
/// A matrix with ones on its diagonal and zeros elsewhere.
TENSOR_API Tensor eye(int64_t rows, int64_t columns, const TensorOptions& options = {});
TENSOR_API Tensor eye(int64_t size, const TensorOptions& options = {});
TENSOR_API Tensor& eye_out(Tensor& out, int64_t rows, int64_t columns);
TENSOR_API Tensor& eye_out(Tensor& out, int64_t size);

/// Called with the pointer given to `from_blob` once no tensor uses it. It must not throw.
using Deleter = std::function<void(void*)>;

/// A tensor over the caller's memory, aligned for its dtype and on the device in `options` (by default the CPU).
/// Nothing is copied. If the call throws, the memory stays the caller's and the deleter is not called.
TENSOR_API Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, Deleter deleter,
                            const TensorOptions& options = {});
TENSOR_API Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {});
TENSOR_API Tensor from_blob(void* data, IntArrayRef sizes, Deleter deleter, const TensorOptions& options = {});
TENSOR_API Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});

namespace detail {
TENSOR_API Tensor from_values(const void* values, size_t count, ScalarType dtype, const TensorOptions& options);
}

/// A vector with a copy of the values. Without `options` it has their type; with them, the options' dtype.
template <Element T, class Result = Tensor>
Result tensor(ArrayRef<T> values, const TensorOptions& options = CppTypeToScalarType<T>::value) {
  using detail::from_values;
  return from_values(static_cast<const T*>(values.data()), values.size(), CppTypeToScalarType<T>::value, options);
}
template <Element T, class Result = Tensor>
Result tensor(std::initializer_list<T> values, const TensorOptions& options = CppTypeToScalarType<T>::value) {
  return tensor(ArrayRef<T>(values), options);
}
template <Element T, class Result = Tensor>
Result tensor(const std::vector<T>& values, const TensorOptions& options = CppTypeToScalarType<T>::value) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<uint8_t> bytes(values.begin(), values.end());
    using detail::from_values;
    return from_values(bytes.data(), values.size(), kBool, options);
  } else {
    return tensor(ArrayRef<T>(values), options);
  }
}
template <Element T, class Result = Tensor>
Result tensor(T value, const TensorOptions& options = CppTypeToScalarType<T>::value) {
  return tensor(ArrayRef<T>(value), options);
}

namespace detail {

/// The `new_` forms take whatever `options` leaves open from this tensor.
template <class Self>
class FactoryMethods : public Methods<Self, FactoryMethods<Self>> {
  TENSOR_METHODS_OF(FactoryMethods)
  Self new_empty(IntArrayRef sizes, const TensorOptions& options = {}) const {
    return empty(sizes, self().options().merge_in(options));
  }
  Self new_empty_strided(IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options = {}) const {
    return empty_strided(sizes, strides, self().options().merge_in(options));
  }
  Self new_full(IntArrayRef sizes, const Scalar& value, const TensorOptions& options = {}) const {
    return full(sizes, value, self().options().merge_in(options));
  }
  Self new_zeros(IntArrayRef sizes, const TensorOptions& options = {}) const { return new_full(sizes, 0, options); }
  Self new_ones(IntArrayRef sizes, const TensorOptions& options = {}) const { return new_full(sizes, 1, options); }
};

}  // namespace detail
}  // namespace tensor
