#include "tests/support/reduction.h"

#include <algorithm>

namespace tensor::test {
namespace {

bool has(const Sizes& dims, size_t dim) { return std::ranges::find(dims, static_cast<int64_t>(dim)) != dims.end(); }

Sizes result_sizes(const Sizes& sizes, const Sizes& dims, bool keepdim) {
  Sizes result;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (!has(dims, dim) || keepdim) result.push_back(has(dims, dim) ? 1 : sizes[dim]);
  }
  return result;
}

std::vector<Slice> slices_of(const Array& array, const Sizes& dims) {
  const Sizes kept = result_sizes(array.sizes, dims, /*keepdim=*/true);
  Sizes strides = geometry_of(kept, Layout::kDense).strides;
  for (const int64_t dim : dims) strides[dim] = 0;
  std::vector<Slice> slices(count_of(kept));
  const std::vector<int64_t> owners = places_of(array.sizes, strides, 0);
  for (size_t i = 0; i < owners.size(); ++i) slices[owners[i]].push_back(array.values[i]);
  return slices;
}

/// Puts a few special values into an array, so that most of its slices still have none.
void sprinkle_specials(Array& array, Random& random) {
  for (const Real special : {kNaN, -kNaN, kInf, kInf, -kInf, Real{0}})
    array.values[random() % array.values.size()] = special;
}

}  // namespace

void check_reduction_of(const ReductionSpec& spec, const Array& array, const Geometry& geometry, const Sizes& dims,
                        Device device, Random& random) {
  Placed input(array, geometry, device);
  const bool keepdim = random() % 2 == 0;
  const Sizes sizes = result_sizes(array.sizes, dims, keepdim);
  const Dtypes dtypes = spec.result_dtypes(array.dtype);
  CAPTURE(describe(input.tensor()), dims, keepdim);

  std::vector<std::vector<Expected>> expected(dtypes.size());
  for (const Slice& slice : slices_of(input.array(), dims)) {
    const std::vector<Expected> results = spec.reference(slice, array.dtype);
    for (size_t i = 0; i < dtypes.size(); ++i) expected[i].push_back(results[i]);
  }
  const Tensors fresh = spec.fresh(input.tensor(), dims, keepdim);
  std::vector<Placed> placed;
  Tensors outs;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    check_array(read(fresh[i]), dtypes[i], sizes, expected[i]);
    placed.emplace_back(poisoned(dtypes[i], sizes), random_geometry(sizes, random), device);
    outs.push_back(placed.back().tensor());
  }
  spec.out(outs, input.tensor(), dims, keepdim);
  for (size_t i = 0; i < dtypes.size(); ++i) {
    INFO("out " << describe(outs[i]));
    check_array(placed[i].read_checking_holes(), dtypes[i], sizes, expected[i]);
  }
  input.check_unchanged();
}

void check_reduction(Device device, const ReductionSpec& spec) {
  Random random(2);
  const std::vector<Sizes> choices = {{0}, {1}, {2}, {0, 1}, {1, 2}, {0, 2}, {0, 1, 2}};
  for (const ScalarType dtype : kAllDtypes) {
    if (std::ranges::find(spec.dtypes, dtype) == spec.dtypes.end()) {
      CAPTURE(dtype);
      CHECK_REFUSED(spec.fresh(make({1}, dtype, device), {0}, false), "not supported");
      continue;
    }
    for (const Layout layout : kLayouts) {
      for (const Sizes& dims : choices) {
        if (spec.one_dim_only && dims.size() > 1) continue;
        const Sizes sizes = random() % 2 == 0 ? Sizes{4, 9, 48} : Sizes{3, 5, 71};
        Array array = random_array(dtype, sizes, spec.draw, random);
        if (isFloatingType(dtype) && random() % 3 == 0) sprinkle_specials(array, random);
        check_reduction_of(spec, array, geometry_of(sizes, layout), dims, device, random);
      }
    }
    // Rows that are long enough for the CPU's lanes of any dtype, and more than a batch of them.
    const Sizes runs = {18, 203};
    check_reduction_of(spec, random_array(dtype, runs, spec.draw, random), geometry_of(runs, Layout::kHoled), {1},
                       device, random);
    check_reduction_of(spec, random_array(dtype, {1}, spec.draw, random), {{1}}, {0}, device, random);
  }
}

}  // namespace tensor::test
