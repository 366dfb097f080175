#include "tests/support/reference.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace tensor::test {
namespace {

struct FloatFormat {
  int digits;
  int max_exponent;

  int min_exponent() const { return 1 - max_exponent; }
};

FloatFormat format_of(ScalarType dtype) {
  if (dtype == kHalf) return {11, 15};
  if (dtype == kBFloat16) return {8, 127};
  return dtype == kFloat ? FloatFormat{24, 127} : FloatFormat{53, 1023};
}

Real uniform(Real low, Real high, Random& random) {
  return low + (high - low) * (static_cast<Real>(random()) * 0x1p-64L);
}

Real random_float(ScalarType dtype, const Draw& draw, Random& random) {
  const int64_t kind = random_between(0, 15, random);
  const Real sign = random() % 2 == 0 ? 1 : -1;
  if (kind <= 1 && draw.specials) {
    constexpr std::array<Real, 8> kSpecials = {0, kInf, kNaN, 1, 0.5, 2, 2.5, 3};
    return sign * kSpecials.at(random() % kSpecials.size());
  }
  if (kind <= 3 && kind >= 2 && draw.extremes) {
    const FloatFormat format = format_of(dtype);
    const int64_t exponent = random_between(format.min_exponent() - format.digits, format.max_exponent, random);
    return sign * std::ldexp(uniform(1, 1.99L, random), static_cast<int>(exponent));
  }
  return uniform(draw.low, draw.high, random);
}

Wide random_integer(ScalarType dtype, const Draw& draw, Random& random) {
  const int64_t kind = random_between(0, 7, random);
  if (kind == 0 && draw.extremes) return random();
  if (kind == 1 && draw.extremes) return (Wide{1} << (8 * elementSize(dtype) - 1)) - random_between(0, 1, random);
  return random_between(static_cast<int64_t>(draw.low), static_cast<int64_t>(draw.high), random);
}

}  // namespace

int64_t count_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Real ulp(ScalarType dtype, Real value) {
  const FloatFormat format = format_of(dtype);
  const int exponent = std::clamp(std::ilogb(value), format.min_exponent(), format.max_exponent);
  return std::ldexp(Real{1}, exponent - format.digits + 1);
}

ScalarType computed_in(ScalarType dtype) { return dtype == kHalf || dtype == kBFloat16 ? kFloat : dtype; }

Real wrap_to(ScalarType dtype, Wide value) {
  if (dtype == kBool) return value != 0 ? 1 : 0;
  const Wide modulus = Wide{1} << 8 * elementSize(dtype);
  value &= modulus - 1;
  return static_cast<int64_t>(dtype != kByte && value >= modulus / 2 ? value - modulus : value);
}

Real round_to(ScalarType dtype, Real value) {
  if (!isFloatingType(dtype)) return wrap_to(dtype, static_cast<Wide>(value));
  if (!std::isfinite(value)) return value;
  const Real gap = ulp(dtype, value);
  const Real rounded = std::rint(value / gap) * gap;
  return std::ilogb(rounded) > format_of(dtype).max_exponent ? std::copysign(kInf, value) : rounded;
}

Real cast_to(ScalarType dtype, ScalarType from, Real value) {
  if (dtype == kBool) return value != 0 ? 1 : 0;
  if (isFloatingType(dtype) || !isFloatingType(from)) return round_to(dtype, value);
  const Real bound = dtype == kLong ? 0x1p63L : 0x1p31L;
  return std::isnan(value) ? 0 : round_to(dtype, std::clamp(std::trunc(value), -bound, bound - 1));
}

int64_t random_between(int64_t low, int64_t high, Random& random) {
  return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
}

Array random_array(ScalarType dtype, const Sizes& sizes, const Draw& draw, Random& random) {
  Array array{dtype, sizes, std::vector<Real>(count_of(sizes))};
  for (Real& value : array.values) {
    if (isFloatingType(dtype)) {
      value = round_to(dtype, random_float(dtype, draw, random));
    } else {
      value = wrap_to(dtype, dtype == kBool ? random() % 2 : random_integer(dtype, draw, random));
    }
  }
  return array;
}

bool agrees(ScalarType dtype, Real actual, Expected expected) {
  if (std::isnan(expected.value) || std::isnan(actual)) return std::isnan(expected.value) && std::isnan(actual);
  if (!isFloatingType(dtype) || std::isinf(expected.value)) return actual == expected.value;
  if (expected.slack == 0 && expected.value == 0)
    return actual == 0 && std::signbit(actual) == std::signbit(expected.value);
  if (actual == expected.value) return true;
  // The reference has been rounded once already, 11 bits below a double's last.
  const Real slack = expected.slack + (dtype == kDouble ? std::fabs(expected.value) * 0x1p-63L : 0);
  return actual >= round_to(dtype, expected.value - slack) && actual <= round_to(dtype, expected.value + slack);
}

Real inverse_erf(Real y) {
  if (!(std::fabs(y) < 1)) return std::fabs(y) == 1 ? y * kInf : kNaN;
  // Newton's method from 0 never overshoots, as erf is concave on the way.
  Real x = 0;
  for (Real step = 1; std::fabs(step) > x * 0x1p-60L;) {
    const Real excess = std::fabs(y) < 0.5 ? std::erf(x) - std::fabs(y) : 1 - std::fabs(y) - std::erfc(x);
    step = excess * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi_v<Real>);
    x -= step;
  }
  return std::copysign(x, y);
}

std::string describe(Real value) { return fmt::format("{:.20g}", value); }

}  // namespace tensor::test
