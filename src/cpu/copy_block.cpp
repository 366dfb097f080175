// Strided copies of one block, by element size.

#include <array>
#include <cstring>
#include <utility>

#include "src/cpu/block.h"
#include "src/cpu/kernels.h"
#include "src/cpu/typed.h"

namespace tensor::cpu {
namespace {

/// A square of elements whose rows are 16-byte vectors, a width that every CPU has.
template <class T>
class Square {
 public:
  static constexpr int kSide = 16 / sizeof(T);

  static void transpose(char* destination, int64_t destination_stride, const char* source, int64_t source_stride) {
    Row rows[kSide];
    for (int i = 0; i < kSide; ++i) std::memcpy(&rows[i], source + i * source_stride, sizeof(Row));
    // Interleaving the two halves rotates the bits of an element's index by one; half of all the bits is a transpose.
#pragma GCC unroll 4
    for (int turn = 1; turn < kSide; turn *= 2) {
      Row next[kSide];
      for (int i = 0; i < kSide / 2; ++i) {
        next[2 * i] = interleave<0>(rows[i], rows[i + kSide / 2], std::make_index_sequence<kSide>());
        next[2 * i + 1] = interleave<kSide / 2>(rows[i], rows[i + kSide / 2], std::make_index_sequence<kSide>());
      }
      for (int i = 0; i < kSide; ++i) rows[i] = next[i];
    }
    for (int i = 0; i < kSide; ++i) std::memcpy(destination + i * destination_stride, &rows[i], sizeof(Row));
  }

 private:
  typedef T Row __attribute__((vector_size(16)));

  template <size_t First, size_t... Lane>
  static Row interleave(Row a, Row b, std::index_sequence<Lane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * kSide)...);
  }
};

/// `from` is the last element in memory. A word at a time, as the narrowest vectors have no shuffle of bytes.
template <class T>
void copy_reversed(char* to, const char* from, int64_t count) {
  constexpr int64_t kBytes = sizeof(T);
  constexpr int64_t kPerWord = sizeof(uint64_t) / kBytes;
  int64_t i = 0;
  for (; kBytes < 4 && i + kPerWord <= count; i += kPerWord) {
    constexpr uint64_t kEvenBytes = 0x00FF00FF00FF00FF;
    const uint64_t bytes = __builtin_bswap64(load<uint64_t>(from - (i + kPerWord - 1) * kBytes));
    store(to + i * kBytes, kBytes == 1 ? bytes : (bytes & kEvenBytes) << 8 | (bytes >> 8 & kEvenBytes));
  }
  for (; i < count; ++i) store(to + i * kBytes, load<T>(from - i * kBytes));
}

/// Dense rows of from one to two `Piece`s each, which two moves that overlap cover.
template <size_t Piece>
void copy_short_rows(const Block to, const Block from, int64_t rows, int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(to.at(row, 0).data, from.at(row, 0).data, Piece);
    std::memcpy(to.at(row, 0).data + bytes - Piece, from.at(row, 0).data + bytes - Piece, Piece);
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
  } else if (from_stride == -kDense) {
    copy_reversed<T>(to, from, count);
  } else {
    copy(std::integral_constant<int64_t, kDense>(), from_stride);
  }
}

template <class T>
void copy_lines(const Block to, const Block from, Extent extent) {
  const int64_t bytes = extent.columns * to.column_stride;
  if (to.column_stride == sizeof(T) && from.column_stride == sizeof(T) && extent.columns > 1 && bytes < 64) {
    constexpr std::array kCopies = {copy_short_rows<2>, copy_short_rows<4>, copy_short_rows<8>, copy_short_rows<16>,
                                    copy_short_rows<32>};
    return kCopies[std::bit_width<uint64_t>(bytes) - 2](to, from, extent.rows, bytes);
  }
  // Below this many columns, the loop over them costs more than the copy.
  constexpr int64_t kShortRow = 8;
  if (extent.columns < kShortRow && extent.rows > extent.columns) {
    return copy_lines<T>(to.transposed(), from.transposed(), {extent.columns, extent.rows});
  }
  // The hardware does not follow rising rows that are each read backwards.
  const bool zigzags = from.column_stride == -to.column_stride && from.row_stride == bytes && extent.rows > 1;
  for (int64_t row = 0; row < extent.rows; ++row) {
    if (zigzags) prefetch_ahead(from.at(row, 0).data, bytes);
    copy_line<T>(to.at(row, 0).data, to.column_stride, from.at(row, 0).data, from.column_stride, extent.columns);
  }
}

template <class T>
void copy_typed(Block to, Block from, Extent extent) {
  constexpr int kSide = Square<T>::kSide;
  if (to.column_stride != sizeof(T) && to.row_stride == sizeof(T)) {
    to = to.transposed();
    from = from.transposed();
    std::swap(extent.rows, extent.columns);
  }
  const bool transposes = to.column_stride == sizeof(T) && from.is_transposed();
  if (!transposes || extent.rows < kSide || extent.columns < kSide) return copy_lines<T>(to, from, extent);
  // The last square of each line is moved back to end at the edge, and copies a few elements again.
  for (int64_t column = 0; column < extent.columns; column += kSide) {
    for (int64_t row = 0; row < extent.rows; row += kSide) {
      const int64_t top = std::min(row, extent.rows - kSide);
      const int64_t left = std::min(column, extent.columns - kSide);
      Square<T>::transpose(to.at(top, left).data, to.row_stride, from.at(top, left).data, from.column_stride);
    }
  }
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
