#include "tests/support/ordered.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace tensor::test {
namespace {

/// The first element of each row along `dim`, in a dense array.
std::vector<int64_t> row_starts(Sizes sizes, int64_t dim) {
  const Sizes strides = geometry_of(sizes, Layout::kDense).strides;
  sizes[dim] = 1;
  return places_of(sizes, strides, 0);
}

int64_t stride_along(const Sizes& sizes, int64_t dim) { return geometry_of(sizes, Layout::kDense).strides[dim]; }

}  // namespace

bool is_before(Real a, Real b) { return !std::isnan(a) && (std::isnan(b) || a < b); }

Array patterned(Pattern pattern, ScalarType dtype, const Sizes& sizes, Random& random) {
  Array array =
      random_array(dtype, sizes, {-1000, 1000, pattern == Pattern::kAny, pattern != Pattern::kNarrow}, random);
  std::vector<Real>& values = array.values;
  if (pattern == Pattern::kRising) std::ranges::sort(values);
  if (pattern == Pattern::kFalling) std::ranges::sort(values, std::greater());
  if (pattern == Pattern::kAllEqual) std::ranges::fill(values, Real{values.at(0)});
  for (Real& value : values) {
    if (pattern == Pattern::kFewValues) value = round_to(dtype, (random() % 2 == 0 ? 1 : -1.0L) * (random() % 3));
    if (pattern == Pattern::kNarrow)
      value = round_to(dtype, 64 + (random() % 40) * (isFloatingType(dtype) ? ulp(dtype, 64) : 1));
  }
  return array;
}

Ordered::Ordered(Trial& trial, const Array& array, int64_t dim)
    : trial_(trial), dim_(dim), input_(array, trial.geometry(array.sizes), trial.device) {
  array_ = input_.array();
  const int64_t stride = stride_along(array_.sizes, dim);
  for (const int64_t start : row_starts(array_.sizes, dim)) {
    std::vector<Real>& row = rows_.emplace_back(length());
    for (int64_t i = 0; i < length(); ++i) row[i] = array_.values[start + i * stride];
  }
}

const std::vector<Sizes>& Ordered::orders(bool descending) {
  std::vector<Sizes>& known = orders_[descending ? 1 : 0];
  while (known.size() < rows_.size()) {
    const std::vector<Real>& row = rows_[known.size()];
    Sizes& order = known.emplace_back(row.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return descending ? is_before(row[b], row[a]) : is_before(row[a], row[b]);
    });
  }
  return known;
}

void Ordered::check(int64_t count, bool keepdim, bool descending, const Choose& choose,
                    const std::function<Pair()>& fresh, const std::function<void(Tensor&, Tensor&)>& out) {
  INFO(describe(input_.tensor()) << " along " << dim_ << (descending ? ", descending" : ""));
  Sizes sizes = array_.sizes;
  sizes[dim_] = count;
  Array values{array_.dtype, sizes, std::vector<Real>(count_of(sizes))};
  Array positions{kLong, sizes, values.values};
  const std::vector<int64_t> starts = row_starts(sizes, dim_);
  const int64_t stride = stride_along(sizes, dim_);
  for (size_t row = 0; row < rows_.size(); ++row) {
    const Sizes chosen = choose(rows_[row], orders(descending)[row]);
    for (int64_t i = 0; i < count; ++i) {
      values.values[starts[row] + i * stride] = rows_[row][chosen[i]];
      positions.values[starts[row] + i * stride] = chosen[i];
    }
  }
  if (!keepdim) sizes.erase(sizes.begin() + dim_);
  values.sizes = positions.sizes = sizes;

  if (trial_.random() % 2 == 0) {
    const auto [found, places] = fresh();
    check_array(read(places), positions);
    check_array(read(found), values);
  } else {
    Placed found(poisoned(values.dtype, sizes), trial_.geometry(sizes), trial_.device);
    Placed places(poisoned(kLong, sizes), trial_.geometry(sizes), trial_.device);
    out(found.tensor(), places.tensor());
    check_array(places.read_checking_holes(), positions);
    check_array(found.read_checking_holes(), values);
  }
  input_.check_unchanged();
}

#define PAIR_FORMS(name, ...)                        \
  [&] { return input_.tensor().name(__VA_ARGS__); }, \
      [&](Tensor& values, Tensor& indices) { name##_out(values, indices, input_.tensor(), __VA_ARGS__); }

void Ordered::check_sort(bool descending) {
  INFO("sort");
  check(
      length(), true, descending, [](const auto& /*row*/, const Sizes& order) { return order; },
      PAIR_FORMS(sort, dim_, descending));
  CHECK(input_.tensor().argsort(dim_, descending).equal(std::get<1>(input_.tensor().sort(dim_, descending))));
}

void Ordered::check_topk(int64_t k, bool largest) {
  INFO("top " << k);
  check(
      k, true, largest, [](const auto& /*row*/, const Sizes& order) { return order; },
      PAIR_FORMS(topk, k, dim_, largest));
}

void Ordered::check_kthvalue(int64_t k) {
  INFO("kthvalue " << k);
  const bool keepdim = trial_.random() % 2 == 0;
  check(
      1, keepdim, false, [&](const auto& /*row*/, const Sizes& order) { return Sizes{order[k - 1]}; },
      PAIR_FORMS(kthvalue, k, dim_, keepdim));
}

void Ordered::check_median() {
  INFO("median");
  const bool keepdim = trial_.random() % 2 == 0;
  const auto choose = [](const std::vector<Real>& row, const Sizes& order) {
    const auto nan = std::ranges::find_if(row, [](Real x) { return std::isnan(x); });
    return Sizes{nan != row.end() ? nan - row.begin() : order[(order.size() - 1) / 2]};
  };
  check(1, keepdim, false, choose, PAIR_FORMS(median, dim_, keepdim));
  if (rows_.size() == 1) check_values(input_.tensor().median(), {rows_[0][choose(rows_[0], orders(false)[0])[0]]});
}

void Ordered::check_mode() {
  INFO("mode");
  const bool keepdim = trial_.random() % 2 == 0;
  const auto choose = [](const std::vector<Real>& row, const Sizes& /*order*/) {
    std::map<Real, std::pair<int64_t, int64_t>, decltype(&is_before)> counts_and_lasts(is_before);
    for (int64_t i = 0; i < std::ssize(row); ++i) {
      auto& [count, last] = counts_and_lasts[row[i]];
      ++count;
      last = i;
    }
    return Sizes{std::ranges::max_element(counts_and_lasts, {}, [](const auto& entry) {
                   return entry.second.first;
                 })->second.second};
  };
  check(1, keepdim, false, choose, PAIR_FORMS(mode, dim_, keepdim));
}

void Ordered::check_all() {
  Random& random = trial_.random;
  const bool descending = random() % 2 == 0;
  check_sort(descending);
  check_topk(random_between(0, length(), random), descending);
  check_topk(random_between(1, std::min<int64_t>(length(), 60), random), random() % 2 == 0);
  check_kthvalue(random_between(1, length(), random));
  check_median();
  check_mode();
}

}  // namespace tensor::test
