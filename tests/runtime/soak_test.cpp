// What a server does to the library for a long time. TENSOR_SOAK_SECONDS sets how long.

#include <cuda_runtime.h>
#include <malloc.h>

#include <atomic>
#include <chrono>
#include <future>

#include "tests/runtime/support.h"

namespace tensor::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kThreads = 6;
constexpr int kRounds = 10;
/// Less than the threads together ask for at times.
constexpr int64_t kMemoryLimit = int64_t{1} << 30;

struct Tally {
  std::atomic<int64_t> requests = 0;
  std::atomic<int64_t> faults = 0;
  std::atomic<int64_t> out_of_memory = 0;
};

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

/// Uses most families, on sizes that keep changing, and checks what they give.
void serve(Device device, Random& random) {
  const int64_t rows = random_between(1, 40, random);
  const int64_t length = random_between(2, 20000, random);
  const Tensor order = randperm(length, Generator(random()), dtype(kLong).device(device));
  const Tensor x = order.to(kFloat).expand({rows, -1}).contiguous();
  const auto [sorted, places] = x.sort(1);
  expect(equal(order.index_select(0, places[-1]), arange(length, device)), "sort");
  expect(sorted.gt(0).cumsum(1).amax().item<int64_t>() == length - 1, "cumsum");
  expect(x.masked_select(x < 2).numel() == 2 * rows, "masked_select");
  expect(equal(sample_logits(x, 0), places.select(1, -1)), "sample_logits");
  expect(equal(x.mm(eye(length, 1, device)), x.narrow(1, 0, 1)), "mm");
  expect(equal(zeros_like(order).index_add_(0, order, order), arange(length, device)), "index_add_");
  if (device.is_cpu()) return;

  // Freed here while another stream still reads it.
  const Stream side(device);
  side.wait(cuda::current_stream());
  const Tensor host = on(side, [&] { return (sorted + 1).to(kCPU, /*non_blocking=*/true); });
  side.synchronize();
  expect(host[-1][-1].item<int64_t>() == length, "a copy on another stream");
}

void use_a_bad_index(Device device, Tally& tally) {
  try {
    ones({5}, device).gather(0, full({3}, 5, device)).cpu();
    expect(false, "a bad index passed");
  } catch (const IndexError&) {
    ++tally.faults;
  }
}

void work(Device device, uint64_t seed, Clock::time_point end, Tally& tally) {
  Random random(seed);
  std::optional<StreamGuard> stream;
  if (device.is_cuda()) stream.emplace(Stream(device));
  do {
    try {
      const int64_t most_held = device.is_cuda() && random() % 20 == 0 ? 2 * kMemoryLimit : 1 << 20;
      const Tensor held = empty({random_between(1, most_held, random)}, dtype(kByte).device(device));
      if (random() % 4 == 0) use_a_bad_index(device, tally);
      serve(device, random);
      ++tally.requests;
    } catch (const OutOfMemoryError&) {
      ++tally.out_of_memory;
      // A bad index may have been queued before the allocation that failed.
      try {
        cuda::current_stream().synchronize();
      } catch (const IndexError&) {
        ++tally.faults;
      }
    }
  } while (Clock::now() < end);
}

struct Usage {
  int64_t heap_bytes;
  int64_t gpu_bytes;
};

Usage usage_at_rest(Device device) {
  size_t free = 0;
  size_t total = 0;
  if (device.is_cuda()) {
    cuda::empty_cache();
    REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
  }
  const auto heap = mallinfo2();
  return {static_cast<int64_t>(heap.uordblks + heap.hblkhd), static_cast<int64_t>(total - free)};
}

}  // namespace

TEST_ON_DEVICES("memory does not grow under threads, streams, bad indices and exhaustion", "[.soak][runtime]") {
  const char* seconds = std::getenv("TENSOR_SOAK_SECONDS");
  const auto round_time = std::chrono::milliseconds(1000 * (seconds == nullptr ? 5 : std::stoi(seconds)) / kRounds);
  const int64_t in_use = device.is_cuda() ? cuda::memory_stats().in_use_bytes : 0;
  if (device.is_cuda()) cuda::set_memory_limit(kMemoryLimit);
  Tally tally;
  std::vector<Usage> usage;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::future<void>> threads(kThreads);
    for (int i = 0; i < kThreads; ++i)
      threads[i] = std::async(std::launch::async, work, device, round * kThreads + i, Clock::now() + round_time,
                              std::ref(tally));
    for (std::future<void>& thread : threads) CHECK_NOTHROW(thread.get());
    usage.push_back(usage_at_rest(device));
    WARN("heap " << usage.back().heap_bytes << ", GPU " << usage.back().gpu_bytes << " bytes after " << tally.requests
                 << " requests, " << tally.faults << " faults and " << tally.out_of_memory << " failed allocations");
  }
  CHECK(tally.faults > 0);
  // The first rounds load kernels and fill the pools of streams and handles.
  const Usage& warm = usage[kRounds / 2 - 1];
  CHECK(usage.back().heap_bytes <= warm.heap_bytes + (4 << 20));
  CHECK(usage.back().gpu_bytes <= warm.gpu_bytes + (4 << 20));
  if (device.is_cpu()) return;
  cuda::set_memory_limit(std::nullopt);
  CHECK(tally.out_of_memory > 0);
  CHECK(cuda::memory_stats().in_use_bytes <= in_use);
}

}  // namespace tensor::test
