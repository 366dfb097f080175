#include "src/cpu/backend.h"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "src/cpu/parallel.h"

namespace tensor {
namespace cpu {
namespace {

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;

void free_block(void* block) noexcept { std::free(block); }

}  // namespace

Memory CpuBackend::allocate(const Site& site, int64_t bytes) {
  // Faulting in 4 KB pages costs more than most operations on them, so large blocks ask for huge pages.
  const bool large = bytes >= 2 * kHugePageBytes;
  const auto alignment = static_cast<size_t>(large ? kHugePageBytes : kCacheLineBytes);
  // Aligning by hand keeps to malloc's fast path, which aligned_alloc leaves.
  size_t room = static_cast<size_t>(bytes) + alignment;
  void* block = std::malloc(room);
  if (block == nullptr) fail<OutOfMemoryError>(site.op, "cannot allocate ", bytes, " bytes on the cpu");
  void* data = block;
  std::align(alignment, bytes, data, room);
  if (large) ::madvise(data, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return {data, block, free_block};
}

void CpuBackend::copy_bytes(const Site& /*site*/, void* destination, const void* source, int64_t bytes) {
  std::memcpy(destination, source, bytes);
}

void CpuBackend::sequence(const Site& /*site*/, const View& output, const math::Sequence& values) {
  math::dispatch(output.dtype, [&]<class T>() {
    parallel_for(values.size, values.size, [&](int64_t first, int64_t last) {
      const math::Sequence own = values;
      auto* out = reinterpret_cast<T*>(output.data);
      for (int64_t i = first; i < last; ++i) out[i] = own.at<T>(i);
    });
  });
}

}  // namespace cpu

Backend& cpu_backend() {
  static constinit cpu::CpuBackend instance;
  return instance;
}

}  // namespace tensor
