#pragma once

// Short rows, by a bitonic network in registers. A few lanes share a row, and most steps are within one of them. Each
// key carries its position in its low bits, which makes the order stable and lets the lanes load in any arrangement.

#include "kernels/sort/rows.cuh"

namespace tensor::kernels {

template <class Bits>
struct NetworkEntry {
  using Word = std::conditional_t<sizeof(Bits) <= 2, uint32_t, uint64_t>;
  static constexpr int kPositionBits = 4 * sizeof(Word);

  Word word;

  TENSOR_INLINE static NetworkEntry of(uint32_t key, uint32_t position) {
    return {Word{key} << kPositionBits | position};
  }
  TENSOR_INLINE uint32_t key() const { return static_cast<uint32_t>(word >> kPositionBits); }
  TENSOR_INLINE uint32_t position() const { return static_cast<uint16_t>(word); }
  TENSOR_INLINE bool operator<(const NetworkEntry& other) const { return word < other.word; }
};

template <>
struct NetworkEntry<uint64_t> {
  uint32_t place;
  uint32_t low;
  uint32_t high;

  TENSOR_INLINE static NetworkEntry of(uint64_t key, uint32_t position) {
    return {position, static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)};
  }
  TENSOR_INLINE uint64_t key() const { return uint64_t{high} << 32 | low; }
  TENSOR_INLINE uint32_t position() const { return place; }
  TENSOR_INLINE bool operator<(const NetworkEntry& other) const {
    return (static_cast<unsigned __int128>(key()) << 32 | place) <
           (static_cast<unsigned __int128>(other.key()) << 32 | other.place);
  }
};

/// Every comparison puts the lesser entry first: each merge starts by pairing mirror images, instead of reversing a
/// half.
template <class Entry, int Items>
class Network {
 public:
  TENSOR_INLINE explicit Network(Entry (&entries)[Items]) : entries_(entries) {}

  /// Afterwards each lane has consecutive ranks.
  TENSOR_INLINE void sort(int padded_log2, int lanes_log2) {
#pragma unroll
    for (int size = 2; size <= Items; size *= 2) {
      if (size > 1 << padded_log2) return;
      within_lane(size - 1);
      finish_merge(size / 4);
    }
#pragma unroll 1
    for (int lanes = 2; lanes <= 1 << lanes_log2; lanes *= 2) {
      across_lanes<Items - 1>(lanes - 1, lanes / 2);
#pragma unroll 1
      for (int mask = lanes / 4; mask > 0; mask /= 2) across_lanes<0>(mask, mask);
      finish_merge(Items / 2);
    }
  }

 private:
  TENSOR_INLINE void within_lane(int mask) {
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if ((i ^ mask) < i) continue;
      const Entry a = entries_[i];
      const Entry b = entries_[i ^ mask];
      entries_[i] = b < a ? b : a;
      entries_[i ^ mask] = b < a ? a : b;
    }
  }

  TENSOR_INLINE void finish_merge(int first_mask) {
#pragma unroll
    for (int mask = Items / 2; mask > 0; mask /= 2) {
      if (mask <= first_mask) within_lane(mask);
    }
  }

  template <int ItemMask>
  TENSOR_INLINE void across_lanes(int lane_mask, int upper_bit) {
    const bool upper = (threadIdx.x & upper_bit) != 0;
    Entry others[Items];
#pragma unroll
    for (int i = 0; i < Items; ++i) others[i] = from_opposite_lane(entries_[i ^ ItemMask], lane_mask);
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      if constexpr (sizeof(Entry) == sizeof(uint32_t)) {
        entries_[i].word = upper ? max(entries_[i].word, others[i].word) : min(entries_[i].word, others[i].word);
      } else {
        entries_[i] = (others[i] < entries_[i]) != upper ? others[i] : entries_[i];
      }
    }
  }

  Entry (&entries_)[Items];
};

template <class Bits>
struct NetworkRows {
  static constexpr bool kOneRow = false;
  static constexpr int kItems = network_items(sizeof(Bits));

  /// A gap after each lane's entries keeps the lanes in different banks.
  TENSOR_INLINE const NetworkEntry<Bits>& at(uint32_t row, uint32_t rank) const {
    return entries[(row << lanes_log2) * (kItems + 1) + rank + rank / kItems];
  }
  TENSOR_INLINE KeyOf<Bits> key(uint32_t row, uint32_t rank) const { return at(row, rank).key(); }
  TENSOR_INLINE uint32_t position(uint32_t row, uint32_t rank) const { return at(row, rank).position(); }

  const NetworkEntry<Bits>* entries;
  int lanes_log2;
};

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(sizeof(Bits) == 8 ? 4 : 5))
    sort_by_network(const __grid_constant__ NetworkLayout layout) {
  using Entry = NetworkEntry<Bits>;
  constexpr int kItems = network_items(sizeof(Bits));
  __shared__ Entry sorted[kBlockThreads * (kItems + 1)];
  const SortRows& rows = layout.rows;
  const uint32_t lanes = 1U << layout.lanes_log2;
  const uint32_t lane = threadIdx.x & (lanes - 1);
  const int64_t first_row = int64_t{blockIdx.x} * (kBlockThreads >> layout.lanes_log2);
  const auto row_count = static_cast<uint32_t>(min<int64_t>(kBlockThreads >> layout.lanes_log2, rows.rows - first_row));
  const uint32_t row = threadIdx.x >> layout.lanes_log2;

  wait_for_earlier_kernels();
  KeyOf<Bits> keys[kItems];
  load_keys<Bits>(rows, first_row + row, lane, lanes,
                  row < row_count ? count_below(lane, layout.lanes_log2, rows.length) : 0, keys);
  Entry entries[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) entries[i] = Entry::of(keys[i], lane + i * lanes);
  Network<Entry, kItems>(entries).sort(layout.padded_log2, layout.lanes_log2);
#pragma unroll
  for (int i = 0; i < kItems; ++i) sorted[threadIdx.x * (kItems + 1) + i] = entries[i];
  __syncthreads();
  write_wanted<Bits>(rows, layout.count, first_row, row_count, lanes, NetworkRows<Bits>{sorted, layout.lanes_log2});
}

}  // namespace tensor::kernels
