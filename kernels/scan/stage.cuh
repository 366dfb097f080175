#pragma once

// One warp's rows of a tile in shared memory. They come and go in the order of global memory, which lets each lane
// scan consecutive rows in between.

#include "kernels/common/async_copy.cuh"
#include "kernels/common/warp.cuh"
#include "kernels/scan/layout.h"

namespace tensor::kernels {

/// Loads in flight for each thread where they have to pass through registers.
inline constexpr int kScanBatch = 8;

/// Loads `address_of(k)` where that is not null. Integers of any dtype widen to an integer T.
template <class T, class AddressOf>
TENSOR_INLINE void load_elements(ScalarType dtype, const AddressOf& address_of, T (&elements)[kScanBatch]) {
  const auto load = [&]<class Stored>() {
    if constexpr (std::is_same_v<Stored, T> || (std::is_integral_v<T> && !isFloatingType(math::kDtypeOf<Stored>))) {
      using Bits = math::UnsignedOfSize<sizeof(Stored)>;
      Bits stored[kScanBatch];
#pragma unroll
      for (int k = 0; k < kScanBatch; ++k) {
        const char* address = address_of(k);
        stored[k] = address != nullptr ? *reinterpret_cast<const Bits*>(address) : 0;
      }
#pragma unroll
      for (int k = 0; k < kScanBatch; ++k) elements[k] = Pack<Stored, 1>{stored[k]}.template convert<T>()[0];
    }
  };
  if constexpr (std::is_integral_v<T>) {
    math::dispatch(dtype, load);
  } else {
    load.template operator()<T>();
  }
}

template <class T, int Rows>
class WarpStage {
 public:
  static constexpr int kBytes = kWarpThreads * Rows * sizeof(T);
  static constexpr int kWidth = kVectorBytes / sizeof(T);

  TENSOR_INLINE WarpStage(const ScanLayout& layout, char* block_memory, int64_t first_row, int64_t first_column)
      : layout_(layout),
        memory_(block_memory + warp_number() * kBytes),
        first_row_(first_row),
        first_column_(first_column),
        own_(((lane_number() >> layout.width_log2) * Rows << layout.width_log2) + column_of(lane_number())),
        whole_(first_row + (kWarpThreads * Rows >> layout.width_log2) <= layout.rows) {}

  TENSOR_INLINE void load() const {
    if (layout_.loads_vectors && whole_) {
      const char* first = layout_.input + first_row_ * layout_.row_stride + first_column_ * sizeof(T);
      for_each_vector([&](int element) {
        start_copy(at(element), first + row_of(element) * layout_.row_stride + column_of(element) * sizeof(T));
      });
      finish_copies();
    } else {
#pragma unroll 1
      for (int first = lane_number(); first < kWarpThreads * Rows && exists(first);
           first += kScanBatch * kWarpThreads) {
        const char* addresses[kScanBatch];
#pragma unroll
        for (int k = 0; k < kScanBatch; ++k) {
          const int element = first + k * kWarpThreads;
          addresses[k] = exists(element)
                             ? layout_.input_at(first_row_ + row_of(element), first_column_ + column_of(element))
                             : nullptr;
        }
        T elements[kScanBatch];
        load_elements(layout_.input_dtype, [&](int k) { return addresses[k]; }, elements);
#pragma unroll
        for (int k = 0; k < kScanBatch; ++k) *reinterpret_cast<T*>(at(first + k * kWarpThreads)) = elements[k];
      }
    }
    __syncwarp();
  }

  TENSOR_INLINE void store(char* dense) const {
    T* first = reinterpret_cast<T*>(dense) + first_row_ * layout_.columns + first_column_;
    const auto target = [&](int element) { return first + row_of(element) * layout_.columns + column_of(element); };
    __syncwarp();
    if (layout_.stores_vectors && whole_) {
      return for_each_vector(
          [&](int element) { Pack<T, kWidth>::load(at(element)).store(reinterpret_cast<char*>(target(element))); });
    }
#pragma unroll 4
    for (int element = lane_number(); element < kWarpThreads * Rows; element += kWarpThreads) {
      if (exists(element)) *target(element) = *reinterpret_cast<const T*>(at(element));
    }
  }

  /// This lane's rows from `row` on.
  TENSOR_INLINE Pack<T, kWidth> read(int row) const {
    if (layout_.width_log2 == 0) return Pack<T, kWidth>::load(own(row));
    return Pack<T, kWidth>::from([&](int i) { return *reinterpret_cast<const T*>(own(row + i)); });
  }

  TENSOR_INLINE void write(int row, const Pack<T, kWidth>& pack) const {
    if (layout_.width_log2 == 0) return pack.store(own(row));
#pragma unroll
    for (int i = 0; i < kWidth; ++i) write(row + i, pack[i]);
  }

  TENSOR_INLINE void write(int row, T element) const { *reinterpret_cast<T*>(own(row)) = element; }

 private:
  static constexpr int kSizeLog2 = std::countr_zero(sizeof(T));
  static constexpr int kLaneBytesLog2 = std::countr_zero(sizeof(T) * Rows);

  TENSOR_INLINE int row_of(int element) const { return element >> layout_.width_log2; }
  TENSOR_INLINE int column_of(int element) const { return element & ((1 << layout_.width_log2) - 1); }
  TENSOR_INLINE bool exists(int element) const {
    return first_row_ + row_of(element) < layout_.rows && first_column_ + column_of(element) < layout_.columns;
  }

  /// Lanes' rows start a multiple of all the banks apart, so each group of lanes has its vectors in another order.
  TENSOR_INLINE char* at(int element) const {
    const int offset = element << kSizeLog2;
    const int group = offset >> max(7, kLaneBytesLog2 + layout_.width_log2);
    return memory_ + (offset ^ (group << max(4, kSizeLog2 + layout_.width_log2) & 0x70));
  }
  TENSOR_INLINE char* own(int row) const { return at(own_ + (row << layout_.width_log2)); }

  template <class Body>
  TENSOR_INLINE void for_each_vector(const Body& body) const {
#pragma unroll
    for (int k = 0; k < Rows / kWidth; ++k) {
      const int element = (k * kWarpThreads + lane_number()) * kWidth;
      if (first_column_ + column_of(element) < layout_.columns) body(element);
    }
  }

  const ScanLayout& layout_;
  char* memory_;
  int64_t first_row_;
  int64_t first_column_;
  int own_;
  bool whole_;
};

}  // namespace tensor::kernels
