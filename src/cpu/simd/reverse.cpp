#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "src/cpu/kernels.h"
#include "src/cpu/simd/lanes.h"

namespace tensor::cpu::TENSOR_INSTRUCTION_SET {
namespace {

/// `from` is the last element in memory.
template <class T, size_t... Lane>
TENSOR_INLINE void reverse_vector(char* to, const char* from, std::index_sequence<Lane...> /*lanes*/) {
  constexpr size_t kLast = sizeof...(Lane) - 1;
  typedef T Vector __attribute__((vector_size(sizeof...(Lane) * sizeof(T))));
  Vector lanes;
  std::memcpy(&lanes, from - kLast * sizeof(T), sizeof(lanes));
  lanes = __builtin_shufflevector(lanes, lanes, (kLast - Lane)...);
  std::memcpy(to, &lanes, sizeof(lanes));
}

/// The last vector of each row is moved back to end at the edge, and copies a few elements again.
template <class T, int64_t Bytes = sizeof(Lanes<float>)>
void reverse(char* to, int64_t to_stride, const char* from, int64_t from_stride, int64_t rows, int64_t columns) {
  const auto bytes = static_cast<int64_t>(columns * sizeof(T));
  if constexpr (Bytes > kSquareBytes) {
    if (bytes < Bytes) return reverse<T, Bytes / 2>(to, to_stride, from, from_stride, rows, columns);
  }
  // The hardware does not follow rising rows that are each read backwards.
  const bool zigzags = from_stride == bytes && rows > 1;
  for (int64_t row = 0; row < rows; ++row) {
    if (zigzags) prefetch_ahead(from + row * from_stride, bytes);
    for (int64_t next = 0; next < bytes; next += Bytes) {
      const int64_t offset = math::least(next, bytes - Bytes);
      reverse_vector<T>(to + row * to_stride + offset, from + row * from_stride - offset,
                        std::make_index_sequence<Bytes / sizeof(T)>());
    }
  }
}

}  // namespace

ReverseKernel reverse_kernel(int64_t element_bytes) {
  static constexpr std::array kTable = {reverse<uint8_t>, reverse<uint16_t>, reverse<uint32_t>, reverse<uint64_t>};
  return kTable[std::countr_zero<uint64_t>(element_bytes)];
}

}  // namespace tensor::cpu::TENSOR_INSTRUCTION_SET
