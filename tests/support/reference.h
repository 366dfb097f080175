#pragma once

// Values and rounding for expected results, written without the library's own conversions.

#include <tensor/tensor.h>

#include <limits>
#include <random>
#include <string>
#include <vector>

namespace tensor::test {

/// Holds every element of every dtype exactly.
using Real = long double;
/// Holds the product of any two.
__extension__ using Wide = __int128;
using Sizes = std::vector<int64_t>;
using Dtypes = std::vector<ScalarType>;
using Random = std::mt19937_64;

inline constexpr Real kNaN = std::numeric_limits<Real>::quiet_NaN();
inline constexpr Real kInf = std::numeric_limits<Real>::infinity();

inline const Dtypes kFloats = {kHalf, kBFloat16, kFloat, kDouble};
inline const Dtypes kIntegers = {kByte, kChar, kShort, kInt, kLong};
inline const Dtypes kBits = {kBool, kByte, kChar, kShort, kInt, kLong};
inline const Dtypes kNumbers = {kByte, kChar, kShort, kInt, kLong, kHalf, kBFloat16, kFloat, kDouble};
inline const Dtypes kAllDtypes = {kBool, kByte, kChar, kShort, kInt, kLong, kHalf, kBFloat16, kFloat, kDouble};

/// Elements in logical order.
struct Array {
  ScalarType dtype;
  Sizes sizes;
  std::vector<Real> values;
};

int64_t count_of(const Sizes& sizes);

/// `value` as `dtype` holds it: the nearest float, or the integer wrapped. `value` is whole for an integer dtype.
Real round_to(ScalarType dtype, Real value);
Real wrap_to(ScalarType dtype, Wide value);
/// The documented cast, which first truncates and saturates a float on its way to an integer.
Real cast_to(ScalarType dtype, ScalarType from, Real value);

/// The gap between floats of `dtype` near `value`.
Real ulp(ScalarType dtype, Real value);
/// The type that `dtype` is computed in.
ScalarType computed_in(ScalarType dtype);

/// Which random values to draw. Integers always include the ends of their range.
struct Draw {
  Real low = -8;
  Real high = 8;
  /// Zeros, infinities and NaN.
  bool specials = true;
  /// The whole range of exponents, subnormals included.
  bool extremes = true;
};

Array random_array(ScalarType dtype, const Sizes& sizes, const Draw& draw, Random& random);

/// A uniform integer from `low` to `high`, inclusive.
int64_t random_between(int64_t low, int64_t high, Random& random);

/// An exact result, and how far from it a result may be before it is rounded to its dtype.
struct Expected {
  Real value;
  Real slack = 0;
};

/// Whether `actual` is what `expected` can round to. With no slack, zeros must have the same sign.
bool agrees(ScalarType dtype, Real actual, Expected expected);

/// The C library has none.
Real inverse_erf(Real y);

std::string describe(Real value);

}  // namespace tensor::test
