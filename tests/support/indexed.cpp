#include "tests/support/indexed.h"

#include <cmath>

namespace tensor::test {
namespace {

/// A reduction of elements of one dtype, one at a time.
class Fold {
 public:
  Fold(std::string_view reduce, ScalarType dtype)
      : kind_(reduce == "mean"   ? '/'
              : reduce == "amax" ? '>'
              : reduce == "amin" ? '<'
                                 : reduce[0]),
        dtype_(dtype) {}

  /// Returns whether the element has become the extreme.
  bool push(Real x) {
    magnitude_ += std::fabs(x);
    const bool wins = count_++ == 0 || kind_ == 'a' || (kind_ == '>' && (std::isnan(x) || x >= total_)) ||
                      (kind_ == '<' && (std::isnan(x) || x <= total_));
    if (wins) {
      total_ = x;
    } else if (kind_ == 'p') {
      total_ = isFloatingType(dtype_) ? total_ * x : wrap_to(dtype_, static_cast<Wide>(total_) * static_cast<Wide>(x));
    } else if (adds()) {
      add(x);
    }
    return wins;
  }

  Expected result() const {
    const Real total = std::isfinite(error_) && error_ != 0 ? total_ + error_ : total_;
    if (!isFloatingType(dtype_)) return {kind_ == '/' ? std::floor(total / count_) : round_to(dtype_, total)};
    // A float64 accumulator, which for float64 terms carries its rounding errors.
    const Real sum_error =
        dtype_ == kDouble ? std::fabs(total) * 0x1p-52L + magnitude_ * 0x1p-60L : magnitude_ * 0x1p-46L;
    const Real slack = adds() ? sum_error : kind_ == 'p' ? std::fabs(total) * count_ * 0x1p-52L : 0;
    return kind_ == '/' ? Expected{total / count_, 2 * slack / count_}
                        : Expected{total, std::isfinite(slack) ? slack : 0};
  }

  bool empty() const { return count_ == 0; }

 private:
  bool adds() const { return kind_ == 's' || kind_ == '/'; }

  void add(Real x) {
    if (!isFloatingType(dtype_)) {
      total_ = wrap_to(kLong, static_cast<Wide>(total_) + static_cast<Wide>(x));
      return;
    }
    const Real next = total_ + x;
    error_ += std::fabs(total_) >= std::fabs(x) ? total_ - next + x : x - next + total_;
    total_ = next;
  }

  char kind_;
  ScalarType dtype_;
  int64_t count_ = 0;
  Real total_ = 0;
  Real error_ = 0;
  Real magnitude_ = 0;
};

}  // namespace

Array gathered(const Array& table, const std::vector<int64_t>& elements, const Sizes& sizes) {
  Array result{table.dtype, sizes, {}};
  for (const int64_t element : elements) result.values.push_back(table.values.at(element));
  return result;
}

Outcome scattered(const Array& table, const std::vector<int64_t>& elements, const std::vector<Real>& values,
                  std::string_view reduce, bool include_self) {
  std::vector<Fold> folds(table.values.size(), Fold(reduce, table.dtype));
  for (size_t i = 0; i < elements.size(); ++i) {
    Fold& fold = folds.at(elements[i]);
    if (fold.empty() && include_self) fold.push(table.values[elements[i]]);
    fold.push(values[i % values.size()]);
  }
  Outcome outcome = exactly(table);
  for (size_t i = 0; i < folds.size(); ++i) {
    if (!folds[i].empty()) outcome.values[i] = folds[i].result();
  }
  return outcome;
}

Array tame_values(ScalarType dtype, const Sizes& sizes, bool for_products, Random& random) {
  if (!isFloatingType(dtype)) {
    Array array = random_array(dtype, sizes, {}, random);
    // Odd factors never wrap to 0.
    for (Real& value : array.values)
      value = for_products && dtype != kBool ? wrap_to(dtype, static_cast<Wide>(value) | 1) : value;
    return array;
  }
  Array array = random_array(dtype, sizes, {for_products ? 0.98L : -4, for_products ? 1.02L : 4, false, false}, random);
  for (Real& value : array.values) value = value == 0 ? 1 : for_products && random() % 4 == 0 ? -value : value;
  return array;
}

std::pair<Outcome, Outcome> scanned(const Array& array, int64_t dim, std::string_view reduce, ScalarType dtype) {
  Outcome values{dtype, array.sizes, std::vector<Expected>(array.values.size())};
  Outcome positions{kLong, array.sizes, values.values};
  Sizes lines = array.sizes;
  const int64_t length = std::exchange(lines[dim], 1);
  const Sizes strides = geometry_of(array.sizes, Layout::kDense).strides;
  for (const int64_t first : places_of(lines, strides, 0)) {
    Fold fold(reduce, dtype);
    for (int64_t i = 0, where = 0; i < length; ++i) {
      const int64_t element = first + i * strides[dim];
      if (fold.push(array.dtype == dtype ? array.values[element] : cast_to(dtype, array.dtype, array.values[element])))
        where = i;
      values.values[element] = fold.result();
      positions.values[element] = {static_cast<Real>(where)};
    }
  }
  return {values, positions};
}

Array joined(const std::vector<Array>& arrays, int64_t dim, ScalarType dtype) {
  Array result{dtype, arrays[0].sizes, {}};
  result.sizes[dim] = 0;
  for (const Array& array : arrays) result.sizes[dim] += array.sizes[dim];
  result.values.resize(count_of(result.sizes));
  const Sizes strides = geometry_of(result.sizes, Layout::kDense).strides;
  int64_t first = 0;
  for (const Array& array : arrays) {
    const std::vector<int64_t> places = places_of(array.sizes, strides, first * strides[dim]);
    for (size_t i = 0; i < places.size(); ++i) {
      result.values[places[i]] = array.dtype == dtype ? array.values[i] : cast_to(dtype, array.dtype, array.values[i]);
    }
    first += array.sizes[dim];
  }
  return result;
}

}  // namespace tensor::test
