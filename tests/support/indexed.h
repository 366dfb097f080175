#pragma once

// Plain loops for what gathers, scatters, scans and joins should give.

#include <string_view>

#include "tests/support/forms.h"

namespace tensor::test {

/// The elements of `table` at `elements`, in the shape `sizes`.
Array gathered(const Array& table, const std::vector<int64_t>& elements, const Sizes& sizes);

/// `table` after each of `values` has met its element, in order. `reduce` is one of scatter_reduce's, or "assign".
Outcome scattered(const Array& table, const std::vector<int64_t>& elements, const std::vector<Real>& values,
                  std::string_view reduce, bool include_self = true);

/// Values whose sums, or products, stay finite however many they are.
Array tame_values(ScalarType dtype, const Sizes& sizes, bool for_products, Random& random);

/// Running results along `dim`, with `reduce` as above, and the positions of extremes.
std::pair<Outcome, Outcome> scanned(const Array& array, int64_t dim, std::string_view reduce, ScalarType dtype);

/// The arrays along `dim`, cast to `dtype`.
Array joined(const std::vector<Array>& arrays, int64_t dim, ScalarType dtype);

}  // namespace tensor::test
