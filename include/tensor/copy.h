#pragma once

#include <optional>
#include <vector>

#include "tensor/factory.h"
#include "tensor/operand.h"

// A copy between the host and a GPU has finished when the call returns, unless `non_blocking` is set: then it is only
// queued on the current stream. That needs a pinned destination on the host, which `to` allocates.
namespace tensor {

/// Writes `source` into `self`, broadcasting it and converting dtype and device as needed.
TENSOR_API Tensor& copy_(Tensor& self, const Tensor& source, bool non_blocking = false);
/// A dense copy, by default with its dimensions in the same order in memory.
TENSOR_API Tensor clone(const Tensor& self, std::optional<MemoryFormat> format = {});
/// `self` if it is dense in the given order, otherwise such a copy.
TENSOR_API Tensor contiguous(const Tensor& self, MemoryFormat format = MemoryFormat::Contiguous);
/// `self` if it has all that `options` sets and `copy` is false, otherwise a converted copy.
TENSOR_API Tensor to(const Tensor& self, const TensorOptions& options, bool non_blocking = false, bool copy = false,
                     std::optional<MemoryFormat> format = {});
/// `self` if it is pinned, otherwise a copy of a CPU tensor in pinned memory.
TENSOR_API Tensor pin_memory(const Tensor& self);
/// Sets every element to a number, which must fit the dtype, or to a 0-dimensional tensor's value.
TENSOR_API Tensor& fill_(Tensor& self, const Operand& value);
/// Sets every element to zero.
TENSOR_API Tensor& zero_(Tensor& self);
/// Tiles `self` the given number of times along each dimension; extra counts add leading dimensions.
TENSOR_API Tensor repeat(const Tensor& self, IntArrayRef repeats);
/// A copy with the given dimensions reversed.
TENSOR_API Tensor flip(const Tensor& self, IntArrayRef dims);
/// A copy shifted cyclically along each of `dims`, or, without them, along the flattened tensor.
TENSOR_API Tensor roll(const Tensor& self, IntArrayRef shifts, IntArrayRef dims = {});
/// The value of a tensor's only element. Waits for the GPU.
TENSOR_API Scalar item(const Tensor& self);

namespace detail {

template <class Self>
class CopyMethods : public Methods<Self, CopyMethods<Self>> {
  TENSOR_METHODS_OF(CopyMethods)
  Self& copy_(const Self& source, bool non_blocking = false) const {
    TENSOR_FORWARD(copy_, target(), source, non_blocking);
  }
  Self clone(std::optional<MemoryFormat> format = {}) const { TENSOR_FORWARD(clone, self(), format); }
  Self contiguous(MemoryFormat format = MemoryFormat::Contiguous) const { TENSOR_FORWARD(contiguous, self(), format); }
  Self to(const TensorOptions& options = {}, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> format = {}) const {
    TENSOR_FORWARD(to, self(), options, non_blocking, copy, format);
  }
  Self to(Device device, ScalarType dtype, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> format = {}) const {
    return to(TensorOptions(dtype).device(device), non_blocking, copy, format);
  }
  Self to(const Self& other, bool non_blocking = false, bool copy = false,
          std::optional<MemoryFormat> format = {}) const {
    return to(other.options(), non_blocking, copy, format);
  }
  Self cpu() const { return to(kCPU); }
  Self cuda() const { return self().is_cuda() ? self() : to(kCUDA); }
  Self pin_memory() const { TENSOR_FORWARD(pin_memory, self()); }

  Self toType(ScalarType dtype) const { return to(dtype); }
  Self type_as(const Self& other) const { return to(other); }
  Self& fill_(const Operand& value) const { TENSOR_FORWARD(fill_, target(), value); }
  Self& zero_() const { TENSOR_FORWARD(zero_, target()); }
  Self repeat(IntArrayRef repeats) const { TENSOR_FORWARD(repeat, self(), repeats); }
  Self flip(IntArrayRef dims) const { TENSOR_FORWARD(flip, self(), dims); }
  Self roll(IntArrayRef shifts, IntArrayRef dims = {}) const { TENSOR_FORWARD(roll, self(), shifts, dims); }

  Scalar item() const { TENSOR_FORWARD(item, self()); }
  template <class T>
  T item() const {
    return item().template to<T>();
  }

  /// The elements in logical order, converted to T, from any device.
  template <Element T>
  std::vector<T> to_vector() const {
    constexpr bool kPacked = std::is_same_v<T, bool>;
    std::vector<std::conditional_t<kPacked, uint8_t, T>> values(static_cast<size_t>(self().numel()));
    from_blob(values.data(), self().sizes(), CppTypeToScalarType<T>::value).copy_(self());
    if constexpr (kPacked) {
      return std::vector<bool>(values.begin(), values.end());
    } else {
      return values;
    }
  }
};

}  // namespace detail
}  // namespace tensor
