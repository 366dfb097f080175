#pragma once

// A scan's operands are rows of columns, and each column starts again every `length` rows. Strides are in bytes.

#include "kernels/common/indexer.h"
#include "tensor/dtype.h"

namespace tensor::kernels {

/// The consecutive rows of one column that a thread scans: 128 bytes of them, so that six tiles fill a
/// multiprocessor's shared memory, or as many as leave room for their positions.
constexpr int rows_per_thread(size_t element_bytes, bool with_positions) {
  return with_positions ? 8 : 128 / static_cast<int>(element_bytes);
}

/// Which earlier tiles' totals a tile needs. Tiles are numbered in digits, and one whose lowest k digits are all the
/// highest publishes the total of the radix^k tiles that end with it. Everything before a tile is then covered by
/// as many totals for each digit as the digit says. No tile waits for a chain longer than the number of digits, and
/// the order of merging is fixed, so runs repeat bit for bit.
struct TileNumber {
  uint32_t tile;
  int radix_log2;

  /// The number of digits, from the lowest, that its own total covers.
  constexpr int covered_digits() const {
    int ones = 0;
    while ((tile >> ones & 1) != 0) ++ones;
    return ones / radix_log2;
  }
  constexpr bool has_digit(int digit) const { return uint64_t{tile} >> (digit * radix_log2) != 0; }
  /// The tile that has total number `which` for a digit, or -1.
  constexpr int64_t earlier_tile(int digit, uint32_t which) const {
    const uint32_t upper = tile >> (digit * radix_log2);
    const uint32_t own = upper & ((1U << radix_log2) - 1);
    return which < own ? (int64_t{upper - own + which + 1} << (digit * radix_log2)) - 1 : -1;
  }
};

struct ScanLayout {
  constexpr const char* input_at(int64_t row, int64_t column) const {
    const WideDivider::Result place = one_stride ? WideDivider::Result{0, row} : length.divide(row);
    return input + place.quotient * scan_stride + place.remainder * row_stride + column * column_stride;
  }

  const char* input;
  char* values;
  char* positions;
  /// Zeroed room for each tile's total, or null if every tile starts a scan.
  uint64_t* totals;
  int64_t rows;
  int64_t columns;
  WideDivider length;
  int64_t scan_stride;
  int64_t row_stride;
  int64_t column_stride;
  /// A tile has up to a warp's worth of columns, and there are this many tiles side by side.
  Divider strips;
  int32_t width_log2;
  ScalarType input_dtype;
  /// Whether `row_stride` also leads from one scan's last row to the next one's first.
  bool one_stride;
  bool loads_vectors;
  bool stores_vectors;
};

}  // namespace tensor::kernels
