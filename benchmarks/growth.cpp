// How the time and the extra memory of each operation grow from the usual size to ten times that.
// Usage: growth cpu|cuda

#include <malloc.h>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <iostream>

#include "benchmarks/operations.h"

namespace bench {
namespace {

/// As many elements as most of the cases with targets have.
constexpr double kUsualElements = 1 << 26;

double process_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == field) status >> kilobytes;
  }
  return 1024 * kilobytes;
}

/// The most memory that `call` has at once, beside its result. The CPU's cache is left off, as it would hold the
/// results of only one of the sizes.
template <class Call>
double extra_bytes(const Call& call) {
  if (device().is_cuda()) {
    at::cuda::reset_peak_memory_stats();
    const Tensor result = call();
    const at::cuda::MemoryStats stats = at::cuda::memory_stats();
    return static_cast<double>(stats.peak_in_use_bytes - stats.in_use_bytes);
  }
  at::set_cpu_cache_limit(0);
  malloc_trim(0);
  // This resets the peak.
  std::ofstream("/proc/self/clear_refs") << 5;
  const Tensor result = call();
  malloc_trim(0);
  return std::max(process_bytes("VmHWM:") - process_bytes("VmRSS:"), 0.0);
}

/// Both are for each byte of the inputs and the result.
struct Cost {
  double picoseconds;
  double extra;
};

Cost measure(const Operation& operation, double elements, int64_t rank, int64_t dim) {
  // Both sizes have aligned rows, so that only the size differs.
  constexpr int64_t kMultiple = 32;
  const Sizes sizes(rank, kMultiple * std::llround(std::pow(elements, 1 / static_cast<double>(rank)) / kMultiple));
  const Draw draw{{kF32, "f32"}, sizes, dim, {Layout::kDense, Layout::kDense}, /*skewed=*/false, /*seed=*/10};
  const Tensors inputs = operation.inputs(draw);
  const auto call = [&](const Tensors& x) { return operation.call(draw, x); };
  auto bytes = static_cast<double>(call(inputs).nbytes());
  for (const Tensor& input : inputs) bytes += static_cast<double>(input.nbytes());
  const double extra = extra_bytes([&] { return call(inputs); });
  synchronize();
  const double seconds = std::min(time_batch(call, inputs, 1), time_batch(call, inputs, 1));
  return {1e12 * seconds / bytes, extra / bytes};
}

void report() {
  std::puts(
      "| for each byte of the job | picoseconds | at 10 times | ratio | extra bytes | at 10 times "
      "|\n|--|--:|--:|--:|--:|--:|");
  for (const Operation& operation : kOperations) {
    const double elements =
        kUsualElements * operation.most_elements / kMostElements * (device().is_cuda() ? 1 : kCpuScale);
    for (const auto& [shape, rank, dim] : {std::tuple{"vector", 1, 0}, {"columns", 2, 0}, {"rows", 2, 1}}) {
      const Cost usual = measure(operation, elements, rank, dim);
      const Cost large = measure(operation, 10 * elements, rank, dim);
      std::printf("| %s, %s | %.2f | %.2f | %.2f | %.2f | %.2f |\n", operation.name, shape, usual.picoseconds,
                  large.picoseconds, large.picoseconds / usual.picoseconds, usual.extra, large.extra);
    }
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " cpu|cuda\n";
    return 2;
  }
  try {
    bench::device() = at::Device(argv[1]);
    bench::report();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
