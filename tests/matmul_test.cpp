#include <cmath>

#include "tests/support/devices.h"
#include "tests/support/layouts.h"

namespace tensor::test {
namespace {

std::vector<Expected> exact_product(const Array& a, const Array& b) {
  const int64_t inner = a.sizes[1];
  const int64_t columns = b.sizes[1];
  std::vector<Expected> product(a.sizes[0] * columns, {0});
  for (int64_t i = 0; i < std::ssize(product); ++i) {
    Real magnitude = 0;
    for (int64_t k = 0; k < inner; ++k) {
      const Real term = a.values[i / columns * inner + k] * b.values[k * columns + i % columns];
      product[i].value += term;
      magnitude += std::fabs(term);
    }
    product[i].slack = inner * ulp(computed_in(a.dtype), magnitude);
  }
  return product;
}

}  // namespace

TEST_ON_DEVICES("mm", "[matmul]") {
  Random random(23);
  const Draw draw{.specials = false, .extremes = false};
  for (const ScalarType dtype : kFloats) {
    for (const auto& [m, k, n] :
         {std::array<int64_t, 3>{5, 7, 3}, {16, 24, 8}, {1, 7, 3}, {5, 1, 3}, {5, 7, 1}, {1, 1, 1}}) {
      for (const Layout left : kLayouts) {
        for (const Layout right : kLayouts) {
          Placed a(random_array(dtype, {m, k}, draw, random), left, device);
          Placed b(random_array(dtype, {k, n}, draw, random), right, device);
          Placed out(poisoned(dtype, {m, n}), kWritableLayouts.at(random() % kWritableLayouts.size()), device);
          CAPTURE(describe(a.tensor()), describe(b.tensor()), describe(out.tensor()));
          const std::vector<Expected> expected = exact_product(a.array(), b.array());
          check_array(read(a.tensor().mm(b.tensor())), dtype, {m, n}, expected);
          mm_out(out.tensor(), a.tensor(), b.tensor());
          check_array(out.read_checking_holes(), dtype, {m, n}, expected);
        }
      }
    }
  }
}

TEST_ON_DEVICES("mm accumulates in true float32", "[matmul]") {
  check_values(make({1}, kHalf, device, {8, 40000}).mm(make({1}, kHalf, device, {40000, 8})), {40000});
  check_values(make({1 + 0x1p-20}, kFloat, device, {256, 256}).mm(eye(256, device)), {1 + 0x1p-20});
}

TEST_ON_DEVICES("mm with nothing to add, and into its own operand", "[matmul]") {
  Tensor out = full({2, 2}, NAN, device);
  check_values(mm_out(out, empty({2, 0}, device), empty({0, 2}, device)), {0, 0, 0, 0});
  Tensor x = make({1, 2, 3, 4}, kFloat, device, {2, 2});
  check_values(mm_out(x, x, x), {7, 10, 15, 22});
}

TEST_ON_DEVICES("mm checks its operands", "[matmul]") {
  const Tensor x = ones({2, 3}, device);
  CHECK_REFUSED(x.mm(ones({4, 5}, device)), "mm: cannot multiply [2, 3] by [4, 5]: the inner sizes differ");
  CHECK_REFUSED(x.mm(x[0]), "both must be matrices");
  CHECK_REFUSED(x.mm(x.t().to(kDouble)), "mm: the dtypes float32 and float64 differ");
}

}  // namespace tensor::test
