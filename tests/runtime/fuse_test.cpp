#include <cstdlib>

#include "tests/runtime/support.h"
#include "tests/support/folder.h"

namespace tensor::test {
namespace {

/// Has the kernels that are compiled while it lives stored in a folder.
class CacheIn {
 public:
  explicit CacheIn(const Folder& folder) {
    if (const char* before = std::getenv(kVariable)) before_ = before;
    ::setenv(kVariable, folder.path().c_str(), 1);
  }
  CacheIn(const CacheIn&) = delete;
  CacheIn& operator=(const CacheIn&) = delete;
  ~CacheIn() { before_ ? ::setenv(kVariable, before_->c_str(), 1) : ::unsetenv(kVariable); }

 private:
  static constexpr const char* kVariable = "TENSOR_CACHE_DIR";
  std::optional<std::string> before_;
};

}  // namespace

TEST_CASE("other sizes and numbers compile no other fused kernel", "[runtime][fuse][cuda]") {
  const Device device = require_cuda();
  const Folder folder;
  const CacheIn cache(folder);
  const auto function = fuse([](const auto& a, const auto& b, double number) {
    return std::tuple((a * number - b).ceil(), (a * number - b).ceil().sum(1));
  });
  const auto call = [&](int64_t rows, int64_t columns, double number) {
    for (const Tensor& b :
         {ones({columns}, device), ones({rows, columns}, device), ones({columns, rows}, device).t()}) {
      const auto [each, sums] = function(ones({rows, columns}, device), b, number);
      check_values(each, {number - 1});
      check_values(sums, {(number - 1) * static_cast<double>(columns)});
    }
  };
  call(2, 3, 5);
  const int64_t entries = folder.entries();
  CHECK(entries >= 3);
  call(512, 1024, 1);
  call(3, 100001, -7);
  call(10007, 2, 2);
  CHECK(folder.entries() == entries);
}

TEST_CASE("a fused function compiles and replays inside a graph", "[runtime][fuse][graph][cuda]") {
  const Device device = require_cuda();
  const Tensor x = ready(1, device, 100000);
  Tensor each;
  Tensor total;
  const cuda::Graph graph(
      [&] { std::tie(each, total) = fuse([](const auto& a) { return std::tuple(~a ^ 1, (~a % a).sum()); })(x); });
  x.fill_(3);
  graph.replay();
  check_values(each, {-3});
  check_values(total, {200000});
  x.zero_();
  CHECK_REFUSED((graph.replay(), wait_for(device)), "remainder: ");
  CHECK_REFUSED(fuse([&] { graph.replay(); })(), "cannot be fused");
}

TEST_CASE("a fused function runs on the current stream, and on each of its devices", "[runtime][fuse][cuda]") {
  twice([](int /*round*/) {
    const Tensor x = ready(1);
    const Tensor y = ready(5, gpu(1));
    const StreamGuard guard{Stream()};
    delay();
    x.fill_(2);
    const auto [here, there] =
        fuse([](const auto& a, const auto& b) { return std::tuple(a * 3 + 1, b * 3 + 1); })(x, y);
    check_values(here, {7});
    check_values(there, {16});
    CHECK(there.device() == gpu(1));
    CHECK_REFUSED(fuse([&] { return (x + 1) * (y + 1); })(), "mul: the operands are on different devices");
    CHECK_REFUSED(fuse([&] { return (x + 1).cpu(); })(), "to: cannot be fused");
    // The kernel is queued when the function returns, which these would not expect.
    CHECK_REFUSED(fuse([] { const StreamGuard other{Stream()}; })(), "StreamGuard: cannot be fused");
    CHECK_REFUSED(fuse([] { cuda::Event().record(); })(), "Event::record: cannot be fused");
  });
}

}  // namespace tensor::test
