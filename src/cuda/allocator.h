#pragma once

#include <mutex>
#include <set>

#include "src/core/backend.h"

namespace tensor::cuda {

/// Caches one GPU's memory, as cudaMalloc and cudaFree wait for the device. Blocks are cut from larger segments by
/// best fit and rejoin their neighbours when freed. A freed block can be reused at once: its next user is queued
/// behind its last on the same stream.
class CachingAllocator {
 public:
  Memory allocate(const Site& site, int64_t bytes);
  /// Gives the driver every segment of which no block is in use.
  void release_cache();

 private:
  struct Block;
  struct BySize {
    using is_transparent = void;
    bool operator()(const Block* a, const Block* b) const;
    bool operator()(const Block* a, int64_t bytes) const;
  };
  using Pool = std::set<Block*, BySize>;

  static void release(void* owner) noexcept;
  Block* add_segment(const Site& site, Pool& pool, int64_t bytes);
  void free_unused_segments();

  std::mutex mutex_;
  /// Small blocks have segments of their own, so that one of them never pins a large segment.
  Pool small_;
  Pool large_;
  int64_t reserved_bytes_ = 0;
};

}  // namespace tensor::cuda
