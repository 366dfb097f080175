#include "tests/programs/compare.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace tensor::test {

void disagree(const std::string& how) { throw std::logic_error(how); }

Tolerance::Tolerance(Match match, const Arguments& arguments) : match_(match) {
  if (match != Match::kSummed) return;
  constexpr Real kMostTame = 1e4;
  constexpr Real kLeastTame = 1e-12;
  int64_t count = 1;
  for (const Tensor& tensor : arguments.tensors) {
    Real greatest = 1;
    for (const Real value : read(tensor).values) {
      if (!std::isfinite(value) || value == 0) continue;
      const Real size = std::fabs(value);
      greatest = std::fmax(greatest, size > kMostTame || size < kLeastTame ? kInf : size);
    }
    terms_ *= greatest;
    count = std::max(count, tensor.numel());
  }
  terms_ *= std::sqrt(static_cast<Real>(count));
}

Real Tolerance::slack(ScalarType dtype, Real value) const {
  if (match_ == Match::kView || match_ == Match::kExact || !isFloatingType(dtype) || !std::isfinite(value)) return 0;
  // Twice the widest documented bound, as both results may err; and each is rounded to its dtype.
  constexpr Real kUlps = 16;
  const Real scale = match_ == Match::kSummed ? std::fabs(value) * std::fmin(terms_, 16) + terms_ : value;
  return kUlps * ulp(computed_in(dtype), scale) + ulp(dtype, value);
}

void Tolerance::check(const std::string& who, const Array& actual, const Array& expected) const {
  if (actual.dtype != expected.dtype || actual.sizes != expected.sizes) {
    disagree(fmt::format("{} gives {} {}, not {} {}", who, toString(actual.dtype), actual.sizes,
                         toString(expected.dtype), expected.sizes));
  }
  if (std::isinf(terms_) && isFloatingType(actual.dtype)) return;
  for (size_t i = 0; i < actual.values.size(); ++i) {
    const Real value = expected.values[i];
    if (value != 0 && value == actual.values[i]) continue;
    if (!agrees(actual.dtype, actual.values[i], {value, slack(actual.dtype, value)}))
      disagree(fmt::format("{} gives {} at {}, not {}", who, describe(actual.values[i]), i, describe(value)));
  }
}

void Tolerance::check_peer(Array peer, Array ours) const {
  for (Array* array : {&peer, &ours}) {
    for (Real& value : array->values) value += 0;
  }
  check("libtorch", peer, ours);
}

}  // namespace tensor::test
