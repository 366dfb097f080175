#pragma once

// Short rows, by a bitonic network in registers. A few lanes share a row, and most steps are within one of them. Each
// key carries its position in its low bits, which makes the order stable and lets the lanes load in any arrangement.
// Where one element is wanted, wide keys go alone, which saves a word at every step, and it is looked up after.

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

template <class Key>
struct BareKey {
  Key word;

  TENSOR_INLINE static BareKey of(Key key, uint32_t /*position*/) { return {key}; }
  TENSOR_INLINE Key key() const { return word; }
  TENSOR_INLINE bool operator<(const BareKey& other) const { return word < other.word; }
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

/// The rows of a block, sorted into shared memory. A lane's keys are those from its own number on, a team apart.
template <class Bits, class Entry>
struct NetworkRows {
  static constexpr int kItems = network_items(sizeof(Bits));

  TENSOR_INLINE explicit NetworkRows(const NetworkLayout& layout)
      : lanes_log2(layout.lanes_log2),
        lanes(1U << lanes_log2),
        lane(threadIdx.x & (lanes - 1)),
        own_row(threadIdx.x >> lanes_log2),
        first_row(int64_t{blockIdx.x} * (kBlockThreads >> lanes_log2)),
        row_count(static_cast<uint32_t>(min<int64_t>(kBlockThreads >> lanes_log2, layout.rows.rows - first_row))) {
    wait_for_earlier_kernels();
    load_keys<Bits>(layout.rows, first_row + own_row, lane, lanes,
                    own_row < row_count ? count_below(lane, lanes_log2, layout.rows.length) : 0, keys);
    Entry entries[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) entries[i] = Entry::of(keys[i], lane + i * lanes);
    Network<Entry, kItems>(entries).sort(layout.padded_log2, lanes_log2);
#pragma unroll
    for (int i = 0; i < kItems; ++i) of_thread(threadIdx.x)[i] = entries[i];
    __syncthreads();
  }

  /// A gap after each lane's entries keeps the lanes in different banks.
  TENSOR_INLINE static Entry* of_thread(uint32_t thread) {
    __shared__ Entry sorted[kBlockThreads * (kItems + 1)];
    return sorted + thread * (kItems + 1);
  }
  TENSOR_INLINE const Entry& at(uint32_t row, uint32_t rank) const {
    return of_thread(row << lanes_log2)[rank + rank / kItems];
  }

  /// The position of the element of its own row that has `earlier` others of its key before it, or -1 in the lanes that
  /// did not load it. The whole warp calls this.
  TENSOR_INLINE int find(KeyOf<Bits> key, uint32_t earlier) const {
    const uint32_t team = ((1U << lanes) - 1) << (lane_number() - lane);
    const uint32_t lower_lanes = (1U << lane_number()) - 1;
    int position = -1;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const uint32_t equal = __ballot_sync(kAllLanes, keys[i] == key) & team;
      if (keys[i] == key && static_cast<uint32_t>(__popc(equal & lower_lanes)) == earlier)
        position = static_cast<int>(lane + i * lanes);
      earlier -= __popc(equal);
    }
    return position;
  }

  int lanes_log2;
  uint32_t lanes;
  uint32_t lane;
  uint32_t own_row;
  int64_t first_row;
  uint32_t row_count;
  KeyOf<Bits> keys[kItems];
};

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(sizeof(Bits) == 8 ? 4 : 5))
    sort_by_network(const __grid_constant__ NetworkLayout layout) {
  const SortRows& rows = layout.rows;
  const NetworkRows<Bits, NetworkEntry<Bits>> sorted(layout);
#pragma unroll 4
  for (uint32_t place = threadIdx.x; place < sorted.row_count * rows.count; place += kBlockThreads) {
    const auto [row, rank] = layout.count.divide(place);
    const NetworkEntry<Bits>& entry = sorted.at(row, rank);
    write_result<Bits>(rows, sorted.first_row + row, sorted.first_row * rows.count + place, entry.key(),
                       entry.position());
  }
}

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks(sizeof(Bits) == 8 ? 4 : 5))
    pick_by_network(const __grid_constant__ NetworkLayout layout) {
  constexpr bool kBare = sizeof(Bits) >= sizeof(uint32_t);
  const SortRows& rows = layout.rows;
  const NetworkRows<Bits, std::conditional_t<kBare, BareKey<KeyOf<Bits>>, NetworkEntry<Bits>>> sorted(layout);
  const auto key_at = [&](uint32_t rank) { return sorted.at(sorted.own_row, rank).key(); };
  const uint32_t rank = first_wanted_rank<Bits, /*WholeBlock=*/false>(rows, sorted.lane, sorted.lanes, key_at);
  const KeyOf<Bits> key = key_at(rank);
  int position = -1;
  if constexpr (kBare) {
    position = sorted.find(key, rank - math::first_rank_where(rank, [&](uint32_t at) { return key_at(at) == key; }));
  } else if (sorted.lane == 0) {
    position = static_cast<int>(sorted.at(sorted.own_row, rank).position());
  }
  const int64_t row = sorted.first_row + sorted.own_row;
  if (position >= 0 && row < rows.rows) write_result<Bits>(rows, row, row, key, position);
}

}  // namespace tensor::kernels
