#pragma once

// Checks of everything that follows from a stable sort, against std::stable_sort and a plain count.

#include "tests/support/forms.h"

namespace tensor::test {

enum class Pattern : uint8_t { kAny, kNoNans, kFewValues, kAllEqual, kRising, kFalling, kNarrow };
inline constexpr std::array kPatterns = {Pattern::kAny,    Pattern::kNoNans,  Pattern::kFewValues, Pattern::kAllEqual,
                                         Pattern::kRising, Pattern::kFalling, Pattern::kNarrow};

/// The documented order.
bool is_before(Real a, Real b);

Array patterned(Pattern pattern, ScalarType dtype, const Sizes& sizes, Random& random);

/// One input, and the order of each of its rows. Each check is of the values and the positions, fresh and into `out`.
class Ordered {
 public:
  Ordered(Trial& trial, const Array& array, int64_t dim);

  int64_t length() const { return array_.sizes[dim_]; }

  void check_sort(bool descending);
  void check_topk(int64_t k, bool largest);
  void check_kthvalue(int64_t k);
  void check_median();
  void check_mode();
  /// All of them, with random arguments.
  void check_all();

 private:
  using Pair = std::tuple<Tensor, Tensor>;
  /// The positions wanted of a row, given its values and their positions in order.
  using Choose = std::function<Sizes(const std::vector<Real>& row, const Sizes& order)>;

  const std::vector<Sizes>& orders(bool descending);
  void check(int64_t count, bool keepdim, bool descending, const Choose& choose, const std::function<Pair()>& fresh,
             const std::function<void(Tensor&, Tensor&)>& out);

  Trial& trial_;
  Array array_;
  int64_t dim_;
  Placed input_;
  std::vector<std::vector<Real>> rows_;
  std::vector<Sizes> orders_[2];
};

}  // namespace tensor::test
