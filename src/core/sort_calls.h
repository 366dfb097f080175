#pragma once

#include "kernels/math/ordering.h"
#include "src/core/fail.h"

namespace tensor {

/// Positions along a row take 32 bits, with some room to step past the end.
inline constexpr int64_t kMaxSortLength = (int64_t{1} << 32) - (1 << 16);

/// The elements of rows this short are read well from anywhere.
inline constexpr int64_t kShortSortRow = 16;

inline void check_sort_length(const char* op, int64_t length) {
  if (length > kMaxSortLength) fail(op, "cannot order ", length, " elements together; the limit is ", kMaxSortLength);
}

/// Puts each row in a stable order, and writes some of its elements and their positions to dense rows of `count`.
struct SortCall {
  int64_t element_bytes() const { return static_cast<int64_t>(elementSize(dtype)); }
  int64_t position_bytes() const { return short_positions ? sizeof(int16_t) : sizeof(int64_t); }
  TENSOR_INLINE const char* row_start(int64_t row) const {
    if (row < group_rows) return input + row * row_stride;
    return input + row / group_rows * group_stride + row % group_rows * row_stride;
  }

  const char* input;
  ScalarType dtype;
  int64_t rows;
  int64_t length;
  /// In bytes.
  int64_t row_stride;
  int64_t element_stride;
  bool descending;
  math::Wanted wanted;
  /// The ranks. If there are several, the first is 0.
  int64_t first;
  int64_t count;
  /// One of these may be null.
  char* values;
  char* positions;
  /// Rows with no one stride between them come in groups that have one.
  int64_t group_rows = INT64_MAX;
  int64_t group_stride = 0;
  /// Whether the positions are int16 and not int64, which only a back end that asks for that is given.
  bool short_positions = false;
};

/// What a back end had better sort where it lies than have copied first.
struct SortReach {
  bool strided_elements;
  bool groups;
  /// Whether whole rows' positions that are to be copied anyway had better be int16 until then.
  bool short_positions = false;
};

/// Finds where each value would go in its sorted row. Everything is dense, and rows may be empty.
struct SearchCall {
  const char* sorted;
  int64_t length;
  const char* values;
  ScalarType dtype;
  int64_t count;
  int64_t values_per_row;
  bool right;
  char* output;
  ScalarType output_dtype;
};

}  // namespace tensor
