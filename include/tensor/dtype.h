#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

#include "tensor/export.h"
#include "tensor/half.h"

namespace tensor {

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"  // GCC takes the scoped Half for a shadow of the type.
/// The type of a tensor's elements.
enum class ScalarType : int8_t { Bool, Byte, Char, Short, Int, Long, Half, BFloat16, Float, Double };
#pragma GCC diagnostic pop

inline constexpr ScalarType kBool = ScalarType::Bool;
inline constexpr ScalarType kByte = ScalarType::Byte, kUInt8 = kByte;
inline constexpr ScalarType kChar = ScalarType::Char, kInt8 = kChar;
inline constexpr ScalarType kShort = ScalarType::Short, kInt16 = kShort;
inline constexpr ScalarType kInt = ScalarType::Int, kInt32 = kInt;
inline constexpr ScalarType kLong = ScalarType::Long, kInt64 = kLong;
inline constexpr ScalarType kHalf = ScalarType::Half, kFloat16 = kHalf;
inline constexpr ScalarType kBFloat16 = ScalarType::BFloat16;
inline constexpr ScalarType kFloat = ScalarType::Float, kFloat32 = kFloat;
inline constexpr ScalarType kDouble = ScalarType::Double, kFloat64 = kDouble;

/// `CppTypeToScalarType<float>::value` is kFloat.
template <class T>
struct CppTypeToScalarType;

// clang-format off
template <class T> struct CppTypeToScalarType<const T> : CppTypeToScalarType<T> {};
template <> struct CppTypeToScalarType<bool> : std::integral_constant<ScalarType, kBool> {};
template <> struct CppTypeToScalarType<uint8_t> : std::integral_constant<ScalarType, kByte> {};
template <> struct CppTypeToScalarType<int8_t> : std::integral_constant<ScalarType, kChar> {};
template <> struct CppTypeToScalarType<int16_t> : std::integral_constant<ScalarType, kShort> {};
template <> struct CppTypeToScalarType<int32_t> : std::integral_constant<ScalarType, kInt> {};
template <> struct CppTypeToScalarType<long> : std::integral_constant<ScalarType, kLong> {};
template <> struct CppTypeToScalarType<long long> : std::integral_constant<ScalarType, kLong> {};
template <> struct CppTypeToScalarType<Half> : std::integral_constant<ScalarType, kHalf> {};
template <> struct CppTypeToScalarType<BFloat16> : std::integral_constant<ScalarType, kBFloat16> {};
template <> struct CppTypeToScalarType<float> : std::integral_constant<ScalarType, kFloat> {};
template <> struct CppTypeToScalarType<double> : std::integral_constant<ScalarType, kDouble> {};
// clang-format on

/// A C++ type that tensors can hold.
template <class T>
concept Element = requires { CppTypeToScalarType<T>::value; };

/// Bytes in one element.
constexpr size_t elementSize(ScalarType dtype) {
  if (dtype == kLong || dtype == kDouble) return 8;
  if (dtype == kInt || dtype == kFloat) return 4;
  return dtype <= kChar ? 1 : 2;
}

/// True for the four float types.
constexpr bool isFloatingType(ScalarType dtype) { return dtype >= kHalf; }

/// True for the five integer types, and for bool if asked.
constexpr bool isIntegralType(ScalarType dtype, bool include_bool) {
  return !isFloatingType(dtype) && (include_bool || dtype != kBool);
}

/// Whether a result of type `from` may be written to `to`: never a float to an integer, nor a number to bool.
constexpr bool canCast(ScalarType from, ScalarType to) {
  return isFloatingType(to) || (!isFloatingType(from) && (to != kBool || from == kBool));
}

/// The type in which two tensors of these types combine.
constexpr ScalarType promoteTypes(ScalarType a, ScalarType b) {
  const ScalarType low = a < b ? a : b;
  const ScalarType high = a < b ? b : a;
  if (low == kByte && high == kChar) return kShort;
  if (low == kHalf && high == kBFloat16) return kFloat;
  return high;
}

/// The dtype of factories that are given none, and of true division of integers. Initially kFloat.
TENSOR_API ScalarType get_default_dtype();

/// Sets the default dtype, which must be a float type, for every thread.
TENSOR_API void set_default_dtype(ScalarType dtype);

/// The dtype's name, such as "float32".
TENSOR_API const char* toString(ScalarType dtype);

/// Prints the dtype's name.
TENSOR_API std::ostream& operator<<(std::ostream& stream, ScalarType dtype);

}  // namespace tensor
