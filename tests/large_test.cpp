// Tensors past 2^31 elements. Each test needs about 5 GB.

#include "tests/support/devices.h"
#include "tests/support/layouts.h"

namespace tensor::test {
namespace {

constexpr int64_t kBillions = int64_t{1} << 31;

}  // namespace

TEST_ON_DEVICES("a vector of over 2^31 elements", "[large]") {
  const Tensor x = zeros({kBillions + 9}, dtype(kByte).device(device));
  x[kBillions + 5] = 1;
  CHECK(x.argmax().item<int64_t>() == kBillions + 5);
  CHECK(x.argmin().item<int64_t>() == 0);
  CHECK(x.add_(2).sum().item<int64_t>() == 2 * x.numel() + 1);
  CHECK(x.flip(0)[3].item<int>() == 3);
  CHECK(x.unsqueeze(0).amax(0)[kBillions + 5].item<int>() == 3);
  check_values(x.slice(0, 5, std::nullopt, kBillions / 2) * 2, {4, 4, 6});
  CHECK(x.slice(0, 5, std::nullopt, kBillions / 2).sum().item<int>() == 7);
}

TEST_ON_DEVICES("a transposed matrix of over 2^31 elements", "[large]") {
  constexpr int64_t kRows = 70001;
  constexpr int64_t kColumns = kBillions / kRows + 3;
  const Tensor rows = arange(kRows, device).remainder(101).to(kByte);
  const Tensor columns = arange(kColumns, device).remainder(103).to(kByte);
  const Tensor x = (rows.unsqueeze(1) + columns).t().contiguous();
  CHECK(x.amin(0).equal(rows));
  CHECK(x.amin(1).equal(columns));
  CHECK(x.sub_(rows).sub_(columns.unsqueeze(1)).count_nonzero().item<int64_t>() == 0);
}

}  // namespace tensor::test
