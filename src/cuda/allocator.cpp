#include "src/cuda/allocator.h"

#include <memory>

#include "src/cuda/runtime.h"

namespace tensor::cuda {
namespace {

/// Enough for every vector access and for cuBLAS.
constexpr int64_t kAlignment = 512;
/// The GPU's page size.
constexpr int64_t kSegmentGrain = int64_t{2} << 20;
constexpr int64_t kLargestSmallBlock = kSegmentGrain / 2;
/// A block is cut from an idle segment of at most this many times its size, or the grain's.
constexpr int64_t kMostPinned = 4;
constexpr int64_t kPinnedGrain = int64_t{64} << 20;

}  // namespace

struct CachingAllocator::Block {
  CachingAllocator* allocator;
  Pool* pool;
  char* data;
  int64_t bytes;
  Block* previous = nullptr;
  Block* next = nullptr;
  /// A block in use holds its node of the pool, so that freeing it allocates nothing.
  Pool::node_type node = {};

  bool is_free() const { return node.empty(); }
  bool is_whole_segment() const { return previous == nullptr && next == nullptr; }

  void absorb_next() {
    const std::unique_ptr<Block> absorbed(next);
    bytes += absorbed->bytes;
    next = absorbed->next;
    if (next != nullptr) next->previous = this;
  }
};

bool CachingAllocator::BySize::operator()(const Block* a, const Block* b) const {
  return std::pair(a->bytes, a->data) < std::pair(b->bytes, b->data);
}

bool CachingAllocator::BySize::operator()(const Block* a, int64_t bytes) const { return a->bytes < bytes; }

Memory CachingAllocator::allocate(const Site& site, int64_t bytes) {
  // No GPU is near this size, and below it rounding cannot overflow.
  constexpr int64_t kAbsurd = int64_t{1} << 60;
  if (bytes > kAbsurd) fail<OutOfMemoryError>(site.op, "cannot allocate ", bytes, " bytes on ", site.device);
  bytes = round_up(bytes, kAlignment);
  Pool& pool = bytes <= kLargestSmallBlock ? small_ : large_;

  const std::scoped_lock lock(mutex_);
  const auto fit = pool.lower_bound(bytes);
  // A block cut from a much larger idle segment would keep all of it from being given back.
  const bool pins =
      fit != pool.end() && (*fit)->is_whole_segment() && (*fit)->bytes > kMostPinned * std::max(bytes, kPinnedGrain);
  Block* block = fit != pool.end() && !pins ? *fit : add_segment(site, pool, bytes);
  block->node = pool.extract(block);
  if (block->bytes - bytes >= (&pool == &small_ ? kAlignment : kLargestSmallBlock)) {
    auto* rest = new Block{this, &pool, block->data + bytes, block->bytes - bytes, block, block->next};
    if (rest->next != nullptr) rest->next->previous = rest;
    block->next = rest;
    block->bytes = bytes;
    pool.insert(rest);
  }
  return {block->data, block, release};
}

void CachingAllocator::release(void* owner) noexcept {
  auto* block = static_cast<Block*>(owner);
  const std::scoped_lock lock(block->allocator->mutex_);
  Pool& pool = *block->pool;
  Pool::node_type node = std::move(block->node);
  if (block->next != nullptr && block->next->is_free()) {
    pool.erase(block->next);
    block->absorb_next();
  }
  if (block->previous != nullptr && block->previous->is_free()) {
    block = block->previous;
    pool.erase(block);
    block->absorb_next();
  }
  node.value() = block;
  pool.insert(std::move(node));
}

CachingAllocator::Block* CachingAllocator::add_segment(const Site& site, Pool& pool, int64_t bytes) {
  const DeviceScope scope(site);
  const int64_t segment_bytes = round_up(bytes, kSegmentGrain);
  void* data = nullptr;
  cudaError_t status = cudaMalloc(&data, segment_bytes);
  if (status == cudaErrorMemoryAllocation) {
    free_unused_segments();
    status = cudaMalloc(&data, segment_bytes);
    cudaGetLastError();
  }
  if (status == cudaErrorMemoryAllocation) {
    size_t free = 0;
    size_t total = 0;
    cudaMemGetInfo(&free, &total);
    fail<OutOfMemoryError>(site.op, "cannot allocate ", bytes, " bytes on ", site.device, ": this library holds ",
                           reserved_bytes_, ", and ", free, " of ", total, " are free");
  }
  check(site.op, status);
  reserved_bytes_ += segment_bytes;
  return *pool.insert(new Block{this, &pool, static_cast<char*>(data), segment_bytes}).first;
}

void CachingAllocator::release_cache() {
  const std::scoped_lock lock(mutex_);
  free_unused_segments();
}

void CachingAllocator::free_unused_segments() {
  for (Pool* pool : {&small_, &large_}) {
    for (auto entry = pool->begin(); entry != pool->end();) {
      if (!(*entry)->is_whole_segment()) {
        ++entry;
        continue;
      }
      const std::unique_ptr<Block> segment(*entry);
      entry = pool->erase(entry);
      cudaFree(segment->data);
      reserved_bytes_ -= segment->bytes;
    }
  }
}

}  // namespace tensor::cuda
