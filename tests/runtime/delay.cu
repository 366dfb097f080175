#include <cstdint>

#include "tests/runtime/delay.h"

namespace tensor::test {
namespace {

__device__ uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void spin(uint64_t duration) {
  for (const uint64_t start = nanoseconds(); nanoseconds() - start < duration;) __nanosleep(10'000);
}

}  // namespace

cudaError_t launch_delay(cudaStream_t stream) {
  spin<<<1, 1, 0, stream>>>(100'000'000);
  return cudaGetLastError();
}

}  // namespace tensor::test
