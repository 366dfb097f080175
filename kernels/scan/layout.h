#pragma once

// A scan's operands are rows of columns, and each column starts again every `length` rows. Strides are in bytes.

#include "kernels/common/indexer.h"
#include "kernels/common/lookahead.h"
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
    int digits = 0;
    for (uint32_t rest = tile + 1; (rest & ((1U << radix_log2) - 1)) == 0; rest >>= radix_log2) ++digits;
    return digits;
  }
  constexpr bool has_digit(int digit) const { return uint64_t{tile} >> (digit * radix_log2) != 0; }
  /// The tile that has total number `which` for a digit, or -1.
  constexpr int64_t earlier_tile(int digit, uint32_t which) const {
    const uint32_t upper = tile >> (digit * radix_log2);
    const uint32_t own = upper & ((1U << radix_log2) - 1);
    return which < own ? (int64_t{upper - own + which + 1} << (digit * radix_log2)) - 1 : -1;
  }
};

/// A move down a fixed number of rows of the input.
struct ScanStep {
  int64_t bytes;
  /// Those rows that are not whole scans.
  int32_t rows;
};

struct ScanLayout {
  constexpr ScanStep step_of(int64_t count) const {
    const auto [scans, rest] = length.divide(count);
    return {scans * scan_stride + rest * row_stride, static_cast<int32_t>(rest)};
  }
  /// A thread goes through far fewer rows than this returns at the most.
  static constexpr int32_t clipped(int64_t count) { return static_cast<int32_t>(min<int64_t>(count, 1 << 30)); }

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
  /// From one of a thread's loads to its next.
  ScanStep element_step;
  ScanStep vector_step;
  /// A tile has up to a warp's worth of columns, and there are this many tiles side by side.
  Divider strips;
  int32_t width_log2;
  ScalarType input_dtype;
  bool loads_vectors;
  bool stores_vectors;
  Lookahead lookahead;
};

/// Goes down one column of the input in equal steps, without dividing.
class ScanReader {
 public:
  constexpr ScanReader(const ScanLayout& layout, const ScanStep& step, int64_t row, int64_t column)
      : layout_(layout), step_(step) {
    const auto [scan, position] = layout.length.divide(row);
    address_ = layout.input + scan * layout.scan_stride + position * layout.row_stride + column * layout.column_stride;
    rows_left_ = ScanLayout::clipped(layout.length.divisor() - position);
  }

  constexpr const char* next() {
    const char* address = address_;
    address_ += step_.bytes;
    rows_left_ -= step_.rows;
    if (rows_left_ <= 0) {
      address_ += layout_.scan_stride - layout_.length.divisor() * layout_.row_stride;
      rows_left_ += ScanLayout::clipped(layout_.length.divisor());
    }
    return address;
  }

 private:
  const ScanLayout& layout_;
  const ScanStep& step_;
  const char* address_;
  int32_t rows_left_;
};

}  // namespace tensor::kernels
