#include <thread>

#include "tests/runtime/support.h"

namespace tensor::test {
namespace {

/// `count` streams, dealt out over the devices.
std::vector<Stream> make_streams(int count, int devices) {
  std::vector<Stream> streams;
  streams.reserve(count);
  for (int i = 0; i < count; ++i) streams.emplace_back(gpu(i % devices));
  return streams;
}

/// For each stream, pinned memory that it sets to 1, but only the `late` one behind a delay.
Tensor signal_from(const std::vector<Stream>& streams, size_t late) {
  Tensor flags = zeros({std::ssize(streams)}, dtype(kInt).pinned_memory(true));
  std::vector<Tensor> ones;
  ones.reserve(streams.size());
  for (const Stream& stream : streams) ones.push_back(ready(1, stream.device(), 1));
  delay(streams[late]);
  for (int64_t i = 0; i < std::ssize(streams); ++i) {
    on(streams[i], [&] { flags.narrow(0, i, 1).copy_(ones[i], /*non_blocking=*/true); });
  }
  return flags;
}

}  // namespace

TEST_CASE("guards set the current stream and device, for one thread", "[runtime][cuda]") {
  const Stream side(gpu(1));
  CHECK(cuda::current_stream(1) == cuda::default_stream(1));
  {
    const StreamGuard guard(side);
    CHECK(cuda::current_stream() == side);
    CHECK(cuda::current_stream(0).handle() == nullptr);
    CHECK(empty({1}, kCUDA).device() == gpu(1));
    bool inherited = true;
    std::thread([&] { inherited = cuda::current_stream(1) == side; }).join();
    CHECK_FALSE(inherited);
    const DeviceGuard inner(gpu(2));
    CHECK(cuda::current_device() == 2);
  }
  CHECK(cuda::current_device() == 0);
  CHECK(cuda::current_stream(1) == cuda::default_stream(1));
  std::thread([&] {
    cuda::set_current_stream(side);
    CHECK(cuda::current_device() == 0);
    cuda::set_device(1);
    CHECK(cuda::current_stream() == side);
  }).join();
  CHECK_REFUSED(Stream(kCPU), "Stream: the cpu has no streams");
  CHECK_REFUSED(DeviceGuard(gpu(3)), "there is no cuda:3 among 3 GPUs");
}

TEST_CASE("work and reads go to the current stream", "[runtime][cuda]") {
  twice([](int round) {
    const Stream side(gpu());
    const Tensor x = ready(1, gpu(), 64).to(kFloat).view({8, 8});
    settle();
    const StreamGuard guard(side);
    delay();
    const Tensor product = x.fill_(round + 2).mm(x);
    if (round > 0) CHECK_FALSE(side.query());
    CHECK(product.amin().item<int>() == 8 * (round + 2) * (round + 2));
    CHECK(side.query());
  });
}

TEST_CASE("a stream that waits for ten others sees all their work", "[runtime][cuda]") {
  for (const int devices : {1, 3}) {
    twice([&](int round) {
      const std::vector<Stream> streams = make_streams(10, devices);
      const Stream reader(gpu());
      const Tensor flags = signal_from(streams, round == 0 ? 0 : 10 - devices);
      reader.wait(streams);
      check_values(on(reader, [&] { return flags.to(gpu()).cpu(); }), {1});
    });
  }
}

TEST_CASE("after a barrier every stream sees all the work", "[runtime][cuda]") {
  twice([](int /*round*/) {
    const std::vector<Stream> streams = make_streams(6, 3);
    const Tensor flags = signal_from(streams, 4);
    cuda::barrier(streams);
    std::vector<Tensor> seen;
    seen.reserve(streams.size());
    for (const Stream& stream : streams) seen.push_back(on(stream, [&] { return flags.to(stream.device(), true); }));
    settle();
    for (const Tensor& copy : seen) check_values(copy, {1});
  });
}

TEST_CASE("an event orders a read after a write", "[runtime][cuda]") {
  twice([](int round) {
    const std::vector<Stream> streams = make_streams(2, 1);
    const Tensor x = ready(0);
    cuda::Event written;
    CHECK(written.query());
    streams[1].wait(written);
    delay(streams[0]);
    on(streams[0], [&] { x.fill_(7); });
    written.record(streams[0]);
    if (round > 0) CHECK_FALSE(written.query());
    streams[1].wait(written);
    check_values(on(streams[1], [&] { return x.cpu(); }), {7});
  });
}

TEST_CASE("events wait and measure time", "[runtime][cuda]") {
  const StreamGuard guard{Stream(gpu())};
  cuda::Event start(cuda::Event::Timing::kOn);
  cuda::Event end(cuda::Event::Timing::kOn);
  start.record();
  CHECK_REFUSED(start.elapsed_time(end), "has not been reached");
  delay();
  end.record();
  end.synchronize();
  CHECK(start.elapsed_time(end) >= 99);
  CHECK_REFUSED(cuda::Event().elapsed_time(end), "without Timing::kOn");
}

TEST_CASE("the caller's streams can come and go while their work runs", "[runtime][cuda]") {
  // More than are ever kept idle, so that a busy one's cached memory passes to a later one.
  constexpr int kStreams = 48;
  twice([](int /*round*/) {
    const Tensor seen = ready(-1, gpu(), kStreams);
    std::vector<cudaStream_t> handles(kStreams);
    for (cudaStream_t& handle : handles)
      REQUIRE(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking) == cudaSuccess);
    for (int i = 0; i < kStreams; ++i) {
      on(Stream::wrap(handles[i], gpu()), [&] {
        REQUIRE(cuda::current_stream().handle() == handles[i]);
        const Tensor value = seen.new_full({}, i);
        delay();
        seen[i].copy_(value);
      });
      REQUIRE(cudaStreamDestroy(handles[i]) == cudaSuccess);
    }
    settle();
    CHECK(seen.equal(arange(kStreams, seen.options())));
  });
  CHECK(Stream::wrap(nullptr) == cuda::default_stream());
  CHECK_REFUSED(Stream::wrap(cudaStreamPerThread), "a different stream on each thread");
}

TEST_CASE("a fault is thrown by a wait for its own stream", "[runtime][cuda]") {
  const std::vector<Stream> streams = make_streams(2, 1);
  const Tensor zero = ready(0);
  const auto fault = [&] { on(streams[0], [&] { return 7 % zero; }); };
  fault();
  CHECK_NOTHROW(streams[1].synchronize());
  CHECK_REFUSED(streams[0].synchronize(), "remainder: cannot divide the integer 7 by 0");
  fault();
  cuda::Event after;
  after.record(streams[0]);
  CHECK_REFUSED(after.synchronize(), "remainder");
  fault();
  CHECK_REFUSED(cuda::synchronize(), "remainder");
  check_values(on(streams[0], [&] { return (zero + 1).cpu(); }), {1});
}

TEST_CASE("inside a NoWaitGuard every wait throws, and operations do not wait", "[runtime][cuda]") {
  twice([](int round) {
    const Tensor x = ready(2, gpu(), 1 << 20).to(kFloat).view({1024, 1024});
    cuda::Event event;
    delay();
    event.record();
    const cuda::NoWaitGuard guard;
    const Tensor result = (x.t() * x.mean(0)).mm(x).flip(0).roll(1).amax(1).to(gpu(1)).to(kCPU, /*non_blocking=*/true);
    x.fill_(x[0][0]).copy_(ones({1024}), /*non_blocking=*/true);
    CHECK_REFUSED(x.sum().item(), "item: would wait for the GPU inside a NoWaitGuard");
    CHECK_REFUSED(x.cpu(), "to: would wait");
    CHECK_REFUSED(x.copy_(ones({1})), "copy_: would wait");
    CHECK_REFUSED(empty({1024}).copy_(x[0], /*non_blocking=*/true), "copy_: would wait");
    CHECK_REFUSED(event.synchronize(), "Event::synchronize: would wait");
    CHECK_REFUSED(cuda::current_stream().synchronize(), "Stream::synchronize: would wait");
    CHECK_REFUSED(cuda::synchronize(), "synchronize: would wait");
    CHECK_REFUSED(cuda::empty_cache(), "empty_cache: would wait");
    if (round > 0) CHECK_FALSE(event.query());
  });
}

TEST_CASE("of the indexing operations only those whose size depends on the data wait", "[runtime][cuda]") {
  twice([](int round) {
    const Tensor x = ready(2, gpu(), 1 << 20).view({-1, 16});
    const Tensor rows = x.select(1, 0).clone();
    const Tensor mask = x > 1;
    delay();
    const cuda::NoWaitGuard guard;
    x.index_add_(0, rows, cat({x.cumsum(0, kInt), x}).index({rows, indexing::Slice()}));
    x.masked_scatter_(mask, x.gather(0, mask.nonzero_static(8)).repeat_interleave(1 << 16));
    x.index_put_({mask}, 1).index_put_({mask}, rows[0]).index_put_({zeros({3}, kLong), rows.narrow(0, 0, 3)}, 4);
    CHECK(one_hot(rows.repeat_interleave(rows, 0, 2 << 16), 3).size(0) == 2 << 16);
    CHECK_REFUSED(x.masked_select(mask), "masked_select: would wait");
    CHECK_REFUSED(x.nonzero(), "nonzero: would wait");
    CHECK_REFUSED(x.index({mask}), "index: would wait");
    if (round > 0) CHECK_FALSE(cuda::current_stream().query());
  });
}

TEST_CASE("eight threads with their own streams give the serial results", "[runtime][cuda]") {
  constexpr int kThreads = 8;
  const Device home = gpu();
  const Tensor shared = (arange(256 * 256, gpu()) % 7).to(kDouble).view({256, 256});
  const auto job = [&](int seed) {
    Random random(seed);
    Tensor total = shared.new_zeros({});
    for (int step = 0; step < 150; ++step) {
      const Tensor rows = shared.narrow(0, 0, random_between(1, 256, random));
      const Tensor far = (rows.t() + seed).to(Device(kCUDA, step % 3)).sum(0).to(home);
      const Tensor round_trip = far.to(kCPU, /*non_blocking=*/true).to(home, /*non_blocking=*/true);
      total += rows.mm(shared).amax() + round_trip.sum();
      if (step % 50 == seed) cuda::empty_cache();
    }
    return total.item<double>();
  };
  cuda::set_nvtx_ranges(true);
  std::vector<double> serial(kThreads);
  for (int i = 0; i < kThreads; ++i) serial[i] = job(i);
  cuda::set_nvtx_ranges(false);

  std::vector<double> parallel(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i)
    threads.emplace_back([&, i] { parallel[i] = on(Stream(home), [&] { return job(i); }); });
  threads.clear();
  CHECK(parallel == serial);
}

}  // namespace tensor::test
