#include <thread>

#include "tests/runtime/support.h"
#include "tests/support/matrices.h"

namespace tensor::test {

TEST_CASE("threads factorise on streams of their own", "[runtime][cuda]") {
  const Device device = require_cuda();
  constexpr int kThreads = 4;
  Trial trial(device, 1);
  const auto results = [](const Tensor& a) -> Tensors {
    return {
        a.inverse(),        a[0].inverse(),      linalg_cholesky(a), linalg_cholesky(a[0]), std::get<0>(linalg_qr(a)),
        linalg_eigvalsh(a), linalg_svdvals(a[0])};
  };
  Tensors inputs(kThreads);
  for (Tensor& input : inputs) input = Problem{kFloat, {3}, 150, 150}.place(trial, 1, Symmetry::kDefinite);
  cuda::synchronize();

  std::vector<Tensors> found(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads[i] = std::jthread([&, i] {
      const cuda::StreamGuard guard{cuda::Stream(device)};
      for (int round = 0; round < 3; ++round) found[i] = results(inputs[i]);
    });
  }
  threads.clear();
  cuda::synchronize();
  for (int i = 0; i < kThreads; ++i) {
    const Tensors expected = results(inputs[i]);
    for (size_t k = 0; k < expected.size(); ++k) CHECK(found[i][k].equal(expected[k]));
  }
}

TEST_CASE("only large spectra wait for the GPU", "[runtime][cuda]") {
  const Device device = require_cuda();
  const Tensor large = eye(100, device);
  const Tensor small = eye(5, device);
  const cuda::NoWaitGuard guard;
  CHECK_NOTHROW(large.inverse(), large.det(), linalg_cholesky(large), linalg_qr(large));
  CHECK_NOTHROW(linalg_eigh(small), linalg_svd(small), eig(small), linalg_lstsq(small, small));
  CHECK_REFUSED(linalg_eigh(large), "NoWaitGuard");
}

}  // namespace tensor::test
