#include "src/cpu/backend.h"

#include <cstdlib>
#include <cstring>
#include <memory>

#include "src/cpu/page_cache.h"
#include "src/cpu/parallel.h"
#include "tensor/cpu.h"

namespace tensor {
namespace cpu {
namespace {

constexpr size_t kCacheLineBytes = 64;
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kLargeBytes = SIZE_MAX;  // The sanitizer guards only what comes from malloc.
#else
constexpr size_t kLargeBytes = 2 * kHugePageBytes;
#endif

constinit PageCache page_cache(size_t{1} << 30);

Memory allocate_small(size_t bytes) {
  // Aligning by hand keeps to malloc's fast path, which aligned_alloc leaves.
  size_t room = bytes + kCacheLineBytes;
  void* block = std::malloc(room);
  void* data = block;
  if (block != nullptr) std::align(kCacheLineBytes, bytes, data, room);
  return {data, block, [](void* owner) noexcept { std::free(owner); }};
}

Memory allocate_large(size_t bytes) {
  auto pages = std::make_unique<PageCache::Pages>();
  *pages = page_cache.take(bytes);
  if (pages->empty()) return {};
  return {pages->data(), pages.release(), [](void* owner) noexcept {
            page_cache.give_back(*std::unique_ptr<PageCache::Pages>(static_cast<PageCache::Pages*>(owner)));
          }};
}

}  // namespace

Memory CpuBackend::allocate(const Site& site, int64_t bytes) {
  Memory memory = std::cmp_less(bytes, kLargeBytes) ? allocate_small(bytes) : allocate_large(bytes);
  if (memory.address() == nullptr) fail<OutOfMemoryError>(site.op, "cannot allocate ", bytes, " bytes on the cpu");
  return memory;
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

void set_cpu_cache_limit(int64_t bytes) {
  if (bytes < 0) fail("set_cpu_cache_limit", "the limit, ", bytes, ", is negative");
  cpu::page_cache.set_limit(bytes);
}

Backend& cpu_backend() {
  static constinit cpu::CpuBackend instance;
  return instance;
}

}  // namespace tensor
