#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <type_traits>

#include "tensor/dtype.h"
#include "tensor/export.h"

namespace tensor {

namespace detail {
[[noreturn]] TENSOR_API void fail_unsigned_scalar(uint64_t value);
}

/// One number on the host: a bool, an int64 or a double. An unsigned integer above the greatest int64 is refused.
class TENSOR_API Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  template <class T>
    requires std::is_integral_v<T>
  constexpr Scalar(T value) : integer_(static_cast<int64_t>(value)), type_(std::is_same_v<T, bool> ? kBool : kLong) {
    if (std::is_unsigned_v<T> && integer_ < 0) detail::fail_unsigned_scalar(static_cast<uint64_t>(value));
  }
  template <class T>
    requires std::is_floating_point_v<T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)), type_(kDouble) {}
  template <class Format>
  constexpr Scalar(Float16<Format> value) : Scalar(static_cast<float>(value)) {}

  /// kBool, kLong or kDouble.
  constexpr ScalarType type() const { return type_; }
  constexpr bool isFloatingPoint() const { return type_ == kDouble; }
  constexpr bool isIntegral(bool include_bool) const { return isIntegralType(type_, include_bool); }
  constexpr bool isBoolean() const { return type_ == kBool; }

  /// An integer wraps, and a bool becomes one.
  constexpr Scalar operator-() const {
    return isFloatingPoint() ? Scalar(-real_) : Scalar(static_cast<int64_t>(-static_cast<uint64_t>(integer_)));
  }

  /// The value as a T, rounded or truncated; throws if it is outside T's range.
  template <Element T>
  T to() const {
    T value;
    store(CppTypeToScalarType<T>::value, &value);
    return value;
  }

  /// The same for the unsigned types that tensors lack, such as size_t.
  template <std::unsigned_integral T>
    requires(!Element<T>)
  T to() const {
    return static_cast<T>(to_unsigned(std::numeric_limits<T>::max()));
  }

  constexpr double toDouble() const { return isFloatingPoint() ? real_ : static_cast<double>(integer_); }
  constexpr bool toBool() const { return toDouble() != 0; }
  int64_t toLong() const { return isFloatingPoint() ? to<int64_t>() : integer_; }
  float toFloat() const { return to<float>(); }
  Half toHalf() const { return to<Half>(); }
  BFloat16 toBFloat16() const { return to<BFloat16>(); }
  int32_t toInt() const { return to<int32_t>(); }
  int16_t toShort() const { return to<int16_t>(); }
  int8_t toChar() const { return to<int8_t>(); }
  uint8_t toByte() const { return to<uint8_t>(); }

 private:
  void store(ScalarType dtype, void* element) const;
  uint64_t to_unsigned(uint64_t greatest) const;

  union {
    int64_t integer_;
    double real_;
  };
  ScalarType type_;
};

/// Prints the value.
TENSOR_API std::ostream& operator<<(std::ostream& stream, const Scalar& value);

}  // namespace tensor
