#pragma once

// The harness of reductions: it crosses a short spec with dtypes, layouts, dimensions and call forms, and checks each
// result against a plain loop in extended precision.

#include <functional>

#include "tests/support/devices.h"
#include "tests/support/layouts.h"

namespace tensor::test {

using Tensors = std::vector<Tensor>;
/// The elements that go into one result, in logical order.
using Slice = std::vector<Real>;

struct ReductionSpec {
  std::function<Tensors(const Tensor&, IntArrayRef, bool)> fresh;
  std::function<void(Tensors&, const Tensor&, IntArrayRef, bool)> out;
  /// One value for each result of the operation.
  std::function<std::vector<Expected>(const Slice&, ScalarType)> reference;
  /// Every other dtype has to be refused.
  Dtypes dtypes = kAllDtypes;
  std::function<Dtypes(ScalarType)> result_dtypes = [](ScalarType dtype) { return Dtypes{dtype}; };
  Draw draw = {.specials = false, .extremes = false};
  bool one_dim_only = false;
};

/// `fresh` and `out` of an operation with one result, with arguments written in terms of `x`, `dims` and `keepdim`.
#define REDUCTION(name, ...)                                                                           \
  .fresh = [](const Tensor& x, IntArrayRef dims, bool keepdim) { return Tensors{name(__VA_ARGS__)}; }, \
  .out = [](Tensors& out, const Tensor& x, IntArrayRef dims, bool keepdim) { name##_out(out[0], __VA_ARGS__); }

/// The same for two results.
#define PAIR_REDUCTION(name, ...)                                            \
  .fresh =                                                                   \
      [](const Tensor& x, IntArrayRef dims, bool keepdim) {                  \
        const auto [first, second] = name(__VA_ARGS__);                      \
        return Tensors{first, second};                                       \
      },                                                                     \
  .out = [](Tensors& out, const Tensor& x, IntArrayRef dims, bool keepdim) { \
    name##_out(out[0], out[1], __VA_ARGS__);                                 \
  }

/// Every dtype, layout and choice of dimensions, on small tensors.
void check_reduction(Device device, const ReductionSpec& spec);

/// One input, which may be large.
void check_reduction_of(const ReductionSpec& spec, const Array& array, const Geometry& geometry, const Sizes& dims,
                        Device device, Random& random);

}  // namespace tensor::test
