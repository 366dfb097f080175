#pragma once

// What the back ends are asked to do for indexing by tensors and by masks.

#include "kernels/math/axis.h"
#include "kernels/math/running.h"
#include "kernels/math/runs.h"
#include "src/core/loop.h"
#include "src/core/memory.h"

namespace tensor {

struct AllPicks {
  Loop loop;
  /// The one along which the picks of a line lie.
  int dim;
};

/// A gather or a scatter. A table consists of lines, which run along its axis. On each line, each of a number of picks
/// pairs one of the values with the slot that its index names. Lines share no slots; picks of one line may.
struct IndexCall {
  static constexpr int kValues = 0;
  static constexpr int kTable = 1;
  static constexpr int kIndex = 2;

  int64_t element_bytes() const { return static_cast<int64_t>(elementSize(lines.dtypes[kTable])); }
  int64_t numel() const { return lines.numel() * picks.size; }
  /// Whether neighbouring picks are closer in memory than neighbouring lines.
  bool picks_are_fast() const;
  /// How many lines along their fastest dimension share each index, and so move as a row.
  int64_t row_length() const { return lines.dims[0].strides[kIndex] == 0 ? lines.dims[0].size : 1; }
  /// The dimensions of the lines along which the index moves, or the others.
  Loop lines_with_own_index(bool own) const;
  /// The picks of all lines as one loop, in the order that suits the operands, of which one is `written`.
  AllPicks all_picks(int written) const;

  /// The values and the table have one dtype, and the index is int32 or int64.
  Loop lines;
  /// The table's stride along them is 0.
  Loop::Dim picks;
  /// It is not empty, and its stride is in bytes.
  math::Axis axis;
};

struct ScatterCall : IndexCall {
  math::Combine combine = math::Combine::kAssign;
  /// Every value, as the table stores it, if the values are not in memory.
  math::Number number = {};
  /// What a sum multiplies each value by: a double for floats, and otherwise an int64.
  math::Number factor = {};
  /// Whether the last of the picks of one slot has to win, and sums have to repeat bit for bit.
  bool deterministic = false;
  /// Whether some slots, which no index names, are not the tensor's own and must not be written even as they are.
  bool has_holes = false;
};

/// Turns several indices into one. Operand 0 gets the sum of each other operand's slot times its axis's stride, or
/// -1 where one is out of range. All are int32 or int64.
struct LocateCall {
  static constexpr int kMaxIndices = kMaxOperands - 1;

  Loop loop;
  math::Axis axes[kMaxIndices];
};

/// A back end's record of where a dense mask is true.
struct Selection {
  Memory marks;
  int64_t size = 0;
  /// How many are true, or 0 if the back end has not counted them.
  int64_t count = 0;
};

/// Pairs the k-th true position of a mask with entry k of a packed vector.
struct CompactCall {
  enum class Kind : uint8_t {
    kPack,
    /// If the vector turns out too short for a mask that was not counted, that is a fault and nothing is written.
    kUnpack,
    /// The entries are int64 coordinates. Those that the mask leaves over get `filler`.
    kCoordinates,
  };

  Kind kind;
  /// The mask's dimensions, last first, with one operand: the tensor that is packed or unpacked. For coordinates, the
  /// strides are each dimension's offset within an entry.
  Loop spread;
  char* packed;
  int64_t packed_stride;
  int64_t capacity;
  int64_t filler = 0;
};

/// Copies the first of each run of equal neighbours. Both vectors are dense, and have room for `size`.
struct RepeatsCall {
  const char* input;
  ScalarType dtype;
  int64_t size;
  char* output;
};

/// Writes each run's number to its positions. Both vectors are dense, and the runs may total 0.
struct RunsCall {
  /// int64: the position after each run, which should not decrease and should finish at `total`.
  const char* ends;
  int64_t runs;
  char* output;
  ScalarType dtype;
  int64_t total;
};

}  // namespace tensor
