#include "tests/support/forms.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace tensor::test {
namespace {

/// Checking every form of more elements than this would slow the suite and reach no other code.
constexpr int64_t kLarge = 100000;

void check_outcome(const Array& actual, const Outcome& expected) {
  check_array(actual, expected.dtype, expected.sizes, expected.values);
}

}  // namespace

int rounds(int full) { return std::getenv("TENSOR_FEWER_ROUNDS") == nullptr ? full : (full + 9) / 10; }

Outcome exactly(const Array& array) {
  Outcome outcome{array.dtype, array.sizes, {}};
  outcome.values.reserve(array.values.size());
  for (const Real value : array.values) outcome.values.push_back({value});
  return outcome;
}

Geometry Trial::geometry(const Sizes& sizes) {
  return layout ? geometry_of(sizes, *layout) : random_geometry(sizes, random);
}

Tensor Trial::place(const Array& array) { return inputs_.emplace_back(array, geometry(array.sizes), device).tensor(); }

Array Trial::indices(const Sizes& sizes, int64_t low, int64_t high) {
  Array array{random() % 2 == 0 ? kLong : kInt, sizes, std::vector<Real>(count_of(sizes))};
  for (Real& index : array.values) index = random_between(low, high - 1, random);
  return array;
}

Array Trial::mask(const Sizes& sizes, double probability) {
  Array array{kBool, sizes, std::vector<Real>(count_of(sizes))};
  std::bernoulli_distribution draw(probability);
  for (Real& value : array.values) value = draw(random) ? 1 : 0;
  return array;
}

Sizes Trial::sizes(int64_t most_rank, int64_t most_elements) {
  Sizes result(random_between(1, most_rank, random));
  for (int64_t& size : result) {
    size = std::llround(std::pow(static_cast<double>(most_elements), std::uniform_real_distribution()(random)));
    // Multiples of four take the vector paths.
    if (size > 4 && random() % 2 == 0) size -= size % 4;
    most_elements = std::max<int64_t>(most_elements / size, 1);
  }
  std::ranges::shuffle(result, random);
  return result;
}

void Trial::check(const Outcome& expected, const std::function<Tensor()>& fresh,
                  const std::function<void(Tensor&)>& out) {
  std::string layouts;
  for (size_t i = 0; i < std::min<size_t>(inputs_.size(), 4); ++i) layouts += describe(inputs_[i].tensor()) + "\n";
  INFO(layouts);
  check_outcome(read(fresh()), expected);
  if (out) {
    Placed given(poisoned(expected.dtype, expected.sizes), geometry(expected.sizes), device);
    INFO("out " << describe(given.tensor()));
    out(given.tensor());
    check_outcome(given.read_checking_holes(), expected);
  }
  if (out && count_of(expected.sizes) < kLarge) {
    Tensor resized = empty({0}, dtype(expected.dtype).device(device));
    out(resized);
    check_outcome(read(resized), expected);
  }
  for (const Placed& input : std::exchange(inputs_, {})) input.check_unchanged();
}

void Trial::check_update(const Array& self, const Outcome& expected, const std::function<Tensor(const Tensor&)>& fresh,
                         const std::function<void(Tensor&)>& in_place,
                         const std::function<void(Tensor&, const Tensor&)>& out) {
  Placed target(self, geometry(self.sizes), device);
  INFO("self " << describe(target.tensor()));
  const auto run_in_place = [&] {
    in_place(target.tensor());
    target.read_checking_holes();
    return target.tensor();
  };
  if (count_of(self.sizes) >= kLarge) return check(expected, run_in_place);
  const Tensor input = place(self);
  check_outcome(read(run_in_place()), expected);
  check(
      expected, [&] { return fresh(input); },
      out ? [&](Tensor& given) { out(given, input); } : std::function<void(Tensor&)>());
}

std::vector<int64_t> elements_named(const Sizes& table, int64_t dim, const Array& index) {
  Sizes strides = geometry_of(table, Layout::kDense).strides;
  const int64_t stride = std::exchange(strides[dim], 0);
  std::vector<int64_t> elements = places_of(index.sizes, strides, 0);
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] += (static_cast<int64_t>(index.values[i]) + table[dim]) % table[dim] * stride;
  return elements;
}

Array spread_over_slices(const Sizes& table, int64_t dim, const Array& index) {
  Array shaped{index.dtype, Sizes(table.size(), 1), index.values};
  Sizes sizes = table;
  sizes[dim] = shaped.sizes[dim] = std::ssize(index.values);
  return fitted(shaped, sizes);
}

Array fitted(const Array& array, const Sizes& sizes) {
  Sizes strides = geometry_of(array.sizes, Layout::kDense).strides;
  for (size_t dim = 0; dim < strides.size(); ++dim) strides[dim] *= array.sizes[dim] == 1 ? 0 : 1;
  strides.insert(strides.begin(), sizes.size() - strides.size(), 0);
  Array result{array.dtype, sizes, {}};
  for (const int64_t place : places_of(sizes, strides, 0)) result.values.push_back(array.values[place]);
  return result;
}

}  // namespace tensor::test
