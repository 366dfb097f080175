#pragma once

#include "src/core/backend.h"
#include "src/cpu/block.h"

namespace tensor::cpu {

inline constexpr int kValues = IndexCall::kValues;
inline constexpr int kTable = IndexCall::kTable;
inline constexpr int kIndex = IndexCall::kIndex;

/// In steps of a plain loop.
inline constexpr int64_t kPickCost = 4;

struct SlotRange {
  int64_t first;
  int64_t last;

  int64_t size() const { return last - first; }
  bool has(int64_t slot) const { return static_cast<uint64_t>(slot - first) < static_cast<uint64_t>(size()); }
};

/// One thread's check of indices. A bad one is skipped, and the first of those is thrown once the others are done.
class SlotFinder {
 public:
  explicit SlotFinder(const math::Axis& axis) : axis_(axis) {}

  /// -1 for a bad index.
  int64_t operator()(int64_t index) {
    if (axis_.has(index)) [[likely]]
      return index;
    const int64_t slot = axis_.slot(index);
    if (axis_.has(slot)) return slot;
    if (fault_.kind == math::FaultKind::kNone) fault_ = axis_.fault(index);
    return -1;
  }

  const math::Fault& fault() const { return fault_; }

 private:
  math::Axis axis_;
  math::Fault fault_;
};

/// Calls `body(place, value)` for those of a block's picks that are this thread's, in order. `walk(offer)` calls
/// `offer(is_own, offset, value)` for all of them, with the bytes from `base` to the place. Whose a pick is cannot be
/// predicted, so they are sifted without a branch. The places that are coming are then known, as they are not to the
/// hardware.
template <class T, class Walk, class Body>
TENSOR_INLINE void for_each_own_pick(char* base, const Walk& walk, const Body& body) {
  constexpr size_t kAhead = 32;
  int64_t offsets[kBufferElements];
  T values[kBufferElements];
  size_t count = 0;
  walk([&](bool is_own, int64_t offset, T value) {
    offsets[count] = offset;
    values[count] = value;
    count += is_own ? 1 : 0;
  });
  for (size_t i = 0; i < count; ++i) {
    __builtin_prefetch(base + offsets[std::min(i + kAhead, count - 1)], 1);
    body(base + offsets[i], values[i]);
  }
}

/// Scatters whose values are in memory, if only as one number. The other kinds are in src/cpu/combine.cpp.
void assign(const char* op, const ScatterCall& call);
void add_integers(const char* op, const ScatterCall& call);

}  // namespace tensor::cpu
