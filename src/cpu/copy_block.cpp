// Strided copies of one block, by element size.

#include <array>
#include <cstring>
#include <utility>

#include "src/cpu/block.h"
#include "src/cpu/kernels.h"

namespace tensor::cpu {
namespace {

constexpr int64_t kShortRowBytes = 64;

/// Dense rows that their first and their last `Words` words of `Bytes` cover, with some overlap.
template <int64_t Bytes, int64_t Words = 1>
void copy_short_rows(const Block to, const Block from, int64_t rows, int64_t bytes) {
  typedef char Word __attribute__((vector_size(Bytes)));
  for (int64_t row = 0; row < rows; ++row) {
    const auto offset = [&](int64_t i) { return i < Words ? i * Bytes : bytes - (2 * Words - i) * Bytes; };
    // The loads come first: one that followed a store to the same place in another page would wait for it.
    Word words[2 * Words];
    for (int64_t i = 0; i < 2 * Words; ++i) std::memcpy(&words[i], from.at(row, 0).data + offset(i), Bytes);
    for (int64_t i = 0; i < 2 * Words; ++i) std::memcpy(to.at(row, 0).data + offset(i), &words[i], Bytes);
  }
}

template <class T>
void copy_line(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t count) {
  constexpr auto kDense = static_cast<int64_t>(sizeof(T));
  const auto copy = [&](auto to_step, auto from_step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, sizeof(T));
  };
  if (to_stride != kDense) {
    copy(to_stride, from_stride);
  } else if (from_stride == kDense) {
    std::memcpy(to, from, count * sizeof(T));
  } else if (from_stride == 0) {
    T value;
    std::memcpy(&value, from, sizeof(T));
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kDense, &value, sizeof(T));
  } else {
    copy(std::integral_constant<int64_t, kDense>(), from_stride);
  }
}

template <class T>
void copy_lines(const Block to, const Block from, Extent extent) {
  const int64_t bytes = extent.columns * to.column_stride;
  if (to.column_stride == sizeof(T) && from.column_stride == sizeof(T) && extent.columns > 1 &&
      bytes < kShortRowBytes) {
    constexpr std::array kCopies = {copy_short_rows<2>, copy_short_rows<4>, copy_short_rows<8>, copy_short_rows<16>,
                                    copy_short_rows<16, 2>};
    return kCopies[std::bit_width<uint64_t>(bytes) - 2](to, from, extent.rows, bytes);
  }
  // Below this many columns, the loop over them costs more than the copy.
  constexpr int64_t kShortRow = 8;
  if (extent.columns < kShortRow && extent.rows > extent.columns) {
    return copy_lines<T>(to.transposed(), from.transposed(), {extent.columns, extent.rows});
  }
  for (int64_t row = 0; row < extent.rows; ++row)
    copy_line<T>(to.at(row, 0).data, to.column_stride, from.at(row, 0).data, from.column_stride, extent.columns);
}

bool suits_rows_kernel(int64_t row_bytes, const Block& from) {
  // Longer rows repay a call to the C library, which aligns its stores.
  constexpr int64_t kLongRowBytes = 1024;
  if (from.column_stride == -from.element_bytes()) return row_bytes >= kSquareBytes;
  if (from.column_stride != 0 && from.column_stride != from.element_bytes()) return false;
  return row_bytes >= (from.column_stride == 0 ? kSquareBytes : kShortRowBytes) && row_bytes < kLongRowBytes;
}

template <class T>
void copy_typed(Block to, Block from, Extent extent) {
  constexpr int64_t kSide = kSquareBytes / sizeof(T);
  if (to.column_stride != sizeof(T) && to.row_stride == sizeof(T)) {
    to = to.transposed();
    from = from.transposed();
    std::swap(extent.rows, extent.columns);
  }
  if (to.column_stride == sizeof(T) && suits_rows_kernel(extent.columns * to.column_stride, from)) {
    return kernels().rows(sizeof(T), from.column_stride / to.column_stride)(
        to.data, to.row_stride, from.data, from.row_stride, extent.rows, extent.columns);
  }
  const bool transposes = to.column_stride == sizeof(T) && from.is_transposed();
  if (!transposes || extent.rows < kSide || extent.columns < kSide) return copy_lines<T>(to, from, extent);
  kernels().transpose(sizeof(T))(to.data, to.row_stride, from.data, from.column_stride, extent.rows, extent.columns);
}

}  // namespace

void copy_block(const Block& destination, const Block& source, Extent extent) {
  switch (destination.element_bytes()) {
    case 1:
      return copy_typed<uint8_t>(destination, source, extent);
    case 2:
      return copy_typed<uint16_t>(destination, source, extent);
    case 4:
      return copy_typed<uint32_t>(destination, source, extent);
    default:
      return copy_typed<uint64_t>(destination, source, extent);
  }
}

}  // namespace tensor::cpu
