#pragma once

#include "src/core/backend.h"
#include "src/cpu/block.h"

namespace tensor::cpu {

inline constexpr int kValues = IndexCall::kValues;
inline constexpr int kTable = IndexCall::kTable;
inline constexpr int kIndex = IndexCall::kIndex;

/// In steps of a plain loop.
inline constexpr int64_t kPickCost = 4;
/// Many hosts let no load pass a store whose address is not yet known, so indices are read this many at a time.
inline constexpr int kIndicesPerGroup = 4;

struct SlotRange {
  int64_t first;
  int64_t last;

  int64_t size() const { return last - first; }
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

  const math::Axis& axis() const { return axis_; }
  const math::Fault& fault() const { return fault_; }

 private:
  math::Axis axis_;
  math::Fault fault_;
};

/// Scatters whose values are in memory, if only as one number. The other kinds are in src/cpu/combine.cpp.
void assign(const char* op, const ScatterCall& call);
void add_integers(const char* op, const ScatterCall& call);

}  // namespace tensor::cpu
