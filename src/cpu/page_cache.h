#pragma once

// The system clears each page that it hands out, and under a hypervisor may have to fetch it first. That costs more
// than most operations on the page, so large blocks are made of huge pages, and some are kept for the next block.

#include <cstddef>
#include <mutex>
#include <span>

namespace tensor::cpu {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

class PageCache {
 public:
  using Pages = std::span<char>;

  constexpr explicit PageCache(size_t limit) : limit_(limit) {}

  /// Whole, aligned huge pages that hold `bytes`; none if the system has no room. If no kept range is long enough, all
  /// go back to the system first, so that the cache does not raise the peak of the pages in use.
  Pages take(size_t bytes);
  /// The system may still reclaim all but the latest kept pages whenever it is short of memory.
  void give_back(Pages pages) noexcept;

  /// Gives back what is kept, and from then on keeps at most `bytes`.
  void set_limit(size_t bytes);

 private:
  static constexpr int kMostRanges = 16;
  /// Offering pages interrupts every core that runs this process, which takes as long as adding a million floats.
  static constexpr size_t kMostUnofferedBytes = size_t{64} << 20;

  Pages take_kept(size_t bytes);
  bool keep(Pages pages);
  /// Lets the system reclaim the kept pages, once enough have been added. False if it refuses.
  bool offer_to_system(size_t added_bytes);
  void release_all();

  std::mutex mutex_;
  size_t limit_;
  size_t unoffered_bytes_ = 0;
  /// No two touch. The unused ones are empty.
  Pages ranges_[kMostRanges] = {};
};

}  // namespace tensor::cpu
