#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "tensor/export.h"

namespace tensor {

enum class DeviceType : int8_t { CPU, CUDA };

inline constexpr DeviceType kCPU = DeviceType::CPU;
inline constexpr DeviceType kCUDA = DeviceType::CUDA;

/// A GPU's ordinal, or -1 for the current one.
using DeviceIndex = int;

/// Where a tensor's memory is: the host, or one GPU.
class TENSOR_API Device {
 public:
  constexpr Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(type == kCPU ? -1 : index) {}
  /// Parses "cpu", "cuda" or "cuda:1".
  Device(const std::string& name);
  Device(const char* name) : Device(std::string(name != nullptr ? name : "")) {}

  constexpr DeviceType type() const { return type_; }
  constexpr DeviceIndex index() const { return index_; }
  constexpr bool has_index() const { return index_ != -1; }
  constexpr bool is_cpu() const { return type_ == kCPU; }
  constexpr bool is_cuda() const { return type_ == kCUDA; }
  /// The name that the constructor parses.
  std::string str() const;

  friend constexpr bool operator==(Device a, Device b) = default;

 private:
  DeviceType type_;
  DeviceIndex index_;
};

/// The device of factories that are given none. Initially the CPU.
TENSOR_API Device get_default_device();

/// Sets the default device, which must exist, for every thread.
TENSOR_API void set_default_device(Device device);

/// Prints the device's name.
TENSOR_API std::ostream& operator<<(std::ostream& stream, Device device);

}  // namespace tensor
