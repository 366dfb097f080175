#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "tensor/device.h"
#include "tensor/dtype.h"

namespace tensor {

/// The order of a dense tensor's elements in memory.
enum class MemoryFormat : int8_t {
  Contiguous,      ///< The last dimension is the fastest.
  Preserve,        ///< The source's order.
  ChannelsLast,    ///< NCHW stored as NHWC.
  ChannelsLast3d,  ///< NCDHW stored as NDHWC.
};

/// A new tensor's dtype, device and memory format, each of which may be left open. Setters return a changed copy.
class TensorOptions {
 public:
  constexpr TensorOptions() = default;
  constexpr TensorOptions(ScalarType dtype) : dtype_(dtype) {}
  constexpr TensorOptions(MemoryFormat format) : format_(format) {}
  template <class T>
    requires std::is_convertible_v<T, Device>
  constexpr TensorOptions(const T& device) : device_(Device(device)) {}
  constexpr TensorOptions(DeviceType type, DeviceIndex index) : device_(Device(type, index)) {}

  [[nodiscard]] constexpr TensorOptions dtype(std::optional<ScalarType> dtype) const {
    return {dtype, device_, format_, pinned_};
  }
  template <Element T>
  [[nodiscard]] constexpr TensorOptions dtype() const {
    return dtype(CppTypeToScalarType<T>::value);
  }
  [[nodiscard]] constexpr TensorOptions device(std::optional<Device> device) const {
    return {dtype_, device, format_, pinned_};
  }
  [[nodiscard]] constexpr TensorOptions device(DeviceType type, DeviceIndex index) const {
    return device(Device(type, index));
  }
  [[nodiscard]] constexpr TensorOptions memory_format(std::optional<MemoryFormat> format) const {
    return {dtype_, device_, format, pinned_};
  }
  /// Page-locked host memory. It needs a GPU.
  [[nodiscard]] constexpr TensorOptions pinned_memory(std::optional<bool> pinned) const {
    return {dtype_, device_, format_, pinned};
  }

  /// These options, with whatever `other` sets taking their place.
  [[nodiscard]] constexpr TensorOptions merge_in(const TensorOptions& other) const {
    return {other.dtype_ ? other.dtype_ : dtype_, other.device_ ? other.device_ : device_,
            other.format_ ? other.format_ : format_, other.pinned_ ? other.pinned_ : pinned_};
  }

  /// The dtype, or the default one.
  ScalarType dtype() const { return dtype_ ? *dtype_ : get_default_dtype(); }
  /// The device, or the default one.
  Device device() const { return device_ ? *device_ : get_default_device(); }

  constexpr bool pinned_memory() const { return pinned_.value_or(false); }

  constexpr bool has_dtype() const { return dtype_.has_value(); }
  constexpr bool has_device() const { return device_.has_value(); }
  constexpr std::optional<ScalarType> dtype_opt() const { return dtype_; }
  constexpr std::optional<Device> device_opt() const { return device_; }
  constexpr std::optional<MemoryFormat> memory_format_opt() const { return format_; }

 private:
  constexpr TensorOptions(std::optional<ScalarType> dtype, std::optional<Device> device,
                          std::optional<MemoryFormat> format, std::optional<bool> pinned)
      : dtype_(dtype), format_(format), pinned_(pinned), device_(device) {}

  std::optional<ScalarType> dtype_;
  std::optional<MemoryFormat> format_;
  std::optional<bool> pinned_;
  std::optional<Device> device_;
};

/// Starts a chain of options: `dtype(kHalf).device(kCUDA)`.
constexpr TensorOptions dtype(ScalarType dtype) { return dtype; }

/// Starts a chain of options: `device(kCUDA).dtype(kHalf)`.
constexpr TensorOptions device(Device device) { return device; }

}  // namespace tensor
