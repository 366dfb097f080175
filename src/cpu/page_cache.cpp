#include "src/cpu/page_cache.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace tensor::cpu {
namespace {

using Pages = PageCache::Pages;

size_t in_whole_pages(size_t bytes) { return (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes; }

void unmap(Pages pages) {
  if (!pages.empty()) ::munmap(pages.data(), pages.size());
}

Pages map_pages(size_t bytes) {
  const size_t whole = in_whole_pages(bytes);
  void* start = ::mmap(nullptr, whole + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return {};
  const Pages room(static_cast<char*>(start), whole + kHugePageBytes);
  const size_t skipped = -reinterpret_cast<uintptr_t>(start) % kHugePageBytes;
  unmap(room.first(skipped));
  unmap(room.subspan(skipped + whole));
  // A last page that is partly used stays small ones, which take no memory until they are touched.
  ::madvise(&room[skipped], bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return room.subspan(skipped, whole);
}

}  // namespace

Pages PageCache::take(size_t bytes) {
  if (const Pages kept = take_kept(in_whole_pages(bytes)); !kept.empty()) return kept;
  release_all();
  return map_pages(bytes);
}

void PageCache::give_back(Pages pages) noexcept {
  if (!keep(pages)) return unmap(pages);
  if (!offer_to_system(pages.size())) release_all();
}

bool PageCache::offer_to_system(size_t added_bytes) {
  const std::scoped_lock lock(mutex_);
  unoffered_bytes_ += added_bytes;
  if (unoffered_bytes_ <= kMostUnofferedBytes) return true;
  unoffered_bytes_ = 0;
  return std::ranges::all_of(
      ranges_, [](Pages range) { return range.empty() || ::madvise(range.data(), range.size(), MADV_FREE) == 0; });
}

void PageCache::set_limit(size_t bytes) {
  {
    const std::scoped_lock lock(mutex_);
    limit_ = bytes;
  }
  release_all();
}

Pages PageCache::take_kept(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  Pages* best = nullptr;
  for (Pages& range : ranges_) {
    if (range.size() >= bytes && (best == nullptr || range.size() < best->size())) best = &range;
  }
  return best == nullptr ? Pages() : std::exchange(*best, best->subspan(bytes)).first(bytes);
}

bool PageCache::keep(Pages pages) {
  const std::scoped_lock lock(mutex_);
  size_t total = pages.size();
  for (const Pages& range : ranges_) total += range.size();
  if (total > limit_) return false;
  for (Pages& range : ranges_) {
    const bool before = range.data() + range.size() == pages.data();
    if (range.empty() || (!before && pages.data() + pages.size() != range.data())) continue;
    pages = {before ? range.data() : pages.data(), range.size() + pages.size()};
    range = {};
  }
  // Joining frees a place, so pages that find none are still only the caller's.
  Pages* place = std::ranges::find_if(ranges_, &Pages::empty);
  if (place == std::end(ranges_)) return false;
  *place = pages;
  return true;
}

void PageCache::release_all() {
  std::array<Pages, kMostRanges> released;
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::swap_ranges(ranges_, released);
  }
  std::ranges::for_each(released, unmap);
}

}  // namespace tensor::cpu
