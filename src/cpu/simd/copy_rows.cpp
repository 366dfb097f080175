#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "src/cpu/kernels.h"
#include "src/cpu/simd/lanes.h"

namespace tensor::cpu::TENSOR_INSTRUCTION_SET {
namespace {

template <class T, int Step, size_t... Lane>
TENSOR_INLINE void copy_vector(char* to, const char* from, std::index_sequence<Lane...> /*lanes*/) {
  constexpr size_t kLast = sizeof...(Lane) - 1;
  typedef T Vector __attribute__((vector_size(sizeof...(Lane) * sizeof(T))));
  Vector lanes;
  if constexpr (Step == 0) {
    T value;
    std::memcpy(&value, from, sizeof(T));
    lanes = Vector{} + value;
  } else {
    std::memcpy(&lanes, from - (Step < 0 ? kLast * sizeof(T) : 0), sizeof(lanes));
  }
  if constexpr (Step < 0) lanes = __builtin_shufflevector(lanes, lanes, (kLast - Lane)...);
  std::memcpy(to, &lanes, sizeof(lanes));
}

/// The last vector of each row is moved back to end at the edge, and copies a few elements again.
template <class T, int Step, int64_t Bytes = sizeof(Lanes<float>)>
void copy_rows(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t rows, int64_t columns) {
  const auto bytes = static_cast<int64_t>(columns * sizeof(T));
  if constexpr (Bytes > kSquareBytes) {
    if (bytes < Bytes) return copy_rows<T, Step, Bytes / 2>(to, to_stride, from, from_stride, rows, columns);
  }
  // The hardware does not follow rising rows that are each read backwards.
  const bool zigzags = Step < 0 && from_stride == bytes && rows > 1;
  for (int64_t row = 0; row < rows; ++row) {
    if (zigzags) prefetch_ahead(from + row * from_stride, bytes);
    for (int64_t next = 0; next < bytes; next += Bytes) {
      const int64_t offset = math::least(next, bytes - Bytes);
      copy_vector<T, Step>(to + row * to_stride + offset, from + row * from_stride + Step * offset,
                           std::make_index_sequence<Bytes / sizeof(T)>());
    }
  }
}

template <class T>
constexpr std::array kByStep = {copy_rows<T, -1>, copy_rows<T, 0>, copy_rows<T, 1>};

}  // namespace

RowsKernel rows_kernel(int64_t element_bytes, int64_t step) {
  static constexpr std::array kTable = {kByStep<uint8_t>, kByStep<uint16_t>, kByStep<uint32_t>, kByStep<uint64_t>};
  return kTable[std::countr_zero<uint64_t>(element_bytes)][step + 1];
}

}  // namespace tensor::cpu::TENSOR_INSTRUCTION_SET
