#include "tests/runtime/support.h"

namespace tensor::test {
namespace {

const TensorOptions kPinnedInts = dtype(kInt).pinned_memory(true);

/// Peer access from one device to another for the length of a scope.
class PeerAccess {
 public:
  PeerAccess(DeviceIndex device, DeviceIndex peer) : device_(device), peer_(peer) {
    cuda::set_peer_access(device, peer, true);
  }
  PeerAccess(const PeerAccess&) = delete;
  PeerAccess& operator=(const PeerAccess&) = delete;
  ~PeerAccess() { cuda::set_peer_access(device_, peer_, false); }

 private:
  DeviceIndex device_;
  DeviceIndex peer_;
};

/// Runs `body` with access off, and with it on in each direction, each time with another current device.
template <class Body>
void with_each_route(const Body& body) {
  for (const DeviceIndex route : {0, 1, 2}) {
    CAPTURE(route);
    const DeviceGuard current(gpu(route));
    const auto access = route < 2 ? std::make_unique<PeerAccess>(route, 1 - route) : nullptr;
    body();
  }
}

}  // namespace

TEST_CASE("pinned tensors", "[runtime][cuda]") {
  require_cuda();
  const Tensor x = arange(6, kPinnedInts);
  CHECK(x.is_pinned());
  CHECK(x.pin_memory().is_same(x));
  CHECK_FALSE(x.clone().is_pinned());
  CHECK(x.clone().pin_memory()[1].is_pinned());
  CHECK(ready(1).to(kCPU, /*non_blocking=*/true).is_pinned());
  CHECK(x.resize_({100000}).is_pinned());
  check_values(x.narrow(0, 0, 6), {0, 1, 2, 3, 4, 5});
  CHECK_REFUSED(ready(1).pin_memory(), "pin_memory: only cpu memory can be pinned");
}

TEST_CASE("non-blocking copies of any layout follow the stream", "[runtime][cuda]") {
  twice([](int round) {
    const Tensor source = ready(0, gpu(), 40 * 60).view({40, 60});
    const Tensor expected = arange(40 * 60, kInt).view({40, 60});
    const Tensor wide = full({70, 50}, -1, kPinnedInts);
    const std::vector<Tensor> stops = {empty({40, 60}, kPinnedInts), empty({60, 40}, kPinnedInts.dtype(kDouble)).t(),
                                       wide.narrow(0, 3, 60).narrow(1, 5, 40).t()};
    std::vector<Tensor> results;
    results.reserve(stops.size());
    delay();
    {
      const cuda::NoWaitGuard guard;
      const Tensor pageable = expected.t().contiguous().t();
      source.copy_(pageable, /*non_blocking=*/true);
      pageable.zero_();
      for (const Tensor& stop : stops) results.push_back(stop.copy_(source, true).to(gpu(), kInt, true));
    }
    if (round > 0) CHECK_FALSE(cuda::current_stream().query());
    // A blocking copy has to pack this on the host, but only once the stream has filled it.
    results.push_back(stops.back().to(gpu()));
    for (const Tensor& result : results) CHECK(result.cpu().equal(expected));
    CHECK((wide == -1).sum().item<int>() == 70 * 50 - 40 * 60);
  });
}

TEST_CASE("a blocking copy to pinned memory has finished when it returns", "[runtime][cuda]") {
  twice([](int /*round*/) {
    const Tensor source = ready(4);
    const Tensor host = zeros({1000}, kPinnedInts);
    delay();
    check_values(host.copy_(source), {4});
  });
}

TEST_CASE("pageable copies around the sizes at which they go in chunks", "[runtime][cuda]") {
  constexpr int64_t kChunk = 1 << 20;
  require_cuda();
  const int threads = get_num_threads();
  set_num_threads(4);
  for (const int64_t size : {2 * kChunk - 1, 2 * kChunk, 2 * kChunk + 1, 5 * kChunk + 3}) {
    twice([&](int round) {
      const Tensor host = arange(round, size + round, kInt);
      const Tensor device = arange(round, size + round, dtype(kInt).device(gpu()));
      delay();
      const Tensor sent = host.to(gpu());
      CHECK(sent.equal(device));
      delay();
      CHECK(sent.neg().cpu().equal(-host));
    });
  }
  set_num_threads(threads);
}

TEST_CASE("a freed pinned block is reused at once, but not while a copy from it is queued", "[runtime][cuda]") {
  for (const DeviceIndex index : {0, 1}) {
    for (const int64_t step : {1, 2}) {
      twice([&](int /*round*/) {
        cuda::memory_stats(kCPU);  // Collects the blocks of earlier copies.
        const auto block = [](int value) { return full({2000}, value, kPinnedInts); };
        const void* address = block(0).data_ptr();
        Tensor source = block(1);
        CHECK(source.data_ptr() == address);
        const Tensor copy = ready(0, gpu(index));
        delay(cuda::current_stream(index));
        copy.copy_(source.slice(0, 0, 1000 * step, step), /*non_blocking=*/true);
        source.reset();
        CHECK(block(2).data_ptr() != address);
        check_values(copy, {1});
        CHECK(block(3).data_ptr() == address);
      });
    }
  }
}

TEST_CASE("a copy between devices is ordered against both sides' work", "[runtime][cuda]") {
  with_each_route([] {
    for (const DeviceIndex late : {0, 1}) {
      twice([&](int /*round*/) {
        CAPTURE(late);
        const Tensor source = ready(0, gpu(0));
        const Tensor destination = ready(5, gpu(1));
        delay(cuda::current_stream(late));
        source.fill_(1);
        const Tensor before = destination.clone();
        destination.copy_(source);
        source.fill_(2);
        const Tensor after = destination.clone();
        // Without peer access, this would take the first copy's pinned memory if that were free.
        const Tensor unrelated = full({1000}, 9, kPinnedInts);
        check_values(before, {5});
        check_values(after, {1});
      });
    }
  });
}

TEST_CASE("copies between devices of any layout and size", "[runtime][cuda]") {
  with_each_route([] {
    Random random(30);
    for (const Layout layout : kLayouts) {
      Placed source(random_array(kHalf, {19, 21}, {}, random), layout, gpu(0));
      Placed destination(poisoned(kFloat, {19, 21}), Layout::kHoledTransposed, gpu(1));
      destination.tensor().copy_(source.tensor());
      check_array(destination.read_checking_holes(), {kFloat, {19, 21}, source.array().values});
    }
    twice([](int round) {
      const Tensor large = arange(round, 10'000'001, gpu(0));
      delay(cuda::current_stream(1));
      CHECK(large.to(gpu(1)).equal(arange(round, 10'000'001, gpu(1))));
    });
  });
}

TEST_CASE("operands on different GPUs need peer access", "[runtime][cuda]") {
  const Tensor near = ready(1, gpu(0), 4).to(kFloat).view({2, 2});
  const Tensor far = near.to(gpu(1));
  CHECK_REFUSED(near + far, "add: the operands are on different devices, cuda:0 and cuda:1");
  CHECK_REFUSED(near.mm(far), "mm: the operands are on different devices");
  REQUIRE(cuda::can_access_peer(0, 1));
  const PeerAccess access(0, 1);
  CHECK_REFUSED(far + near, "different devices");
  twice([&](int round) {
    delay(cuda::current_stream(1));
    far.fill_(round + 2);
    const Tensor sum = near + far;
    delay(cuda::current_stream(0));
    const Tensor product = near.mm(far);
    far.zero_();
    CHECK(sum.device() == gpu(0));
    check_values(sum, {round + 3.0});
    check_values(product, {2.0 * (round + 2)});
  });
}

}  // namespace tensor::test
