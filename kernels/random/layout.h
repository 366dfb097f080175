#pragma once

// The arguments of the kernels that fill tensors with random values.

#include "kernels/common/fault.h"
#include "kernels/common/indexer.h"
#include "kernels/math/distributions.h"
#include "kernels/math/permutation.h"

namespace tensor::kernels {

/// The output is rows of consecutive logical positions. A packet is four positions from a multiple of four, the words
/// of one or two Philox blocks, and may stick out of its row at either end. A thread owns evenly spaced packets of one
/// row, and threads are numbered in the order of the output's memory, so a transposed one is written in whole lines.
struct DrawLayout {
  static constexpr int kPacket = 4;
  /// As in DrawCall: the logical position, the output and two tensors. The last column numbers a row's threads.
  static constexpr int kPosition = 0;
  static constexpr int kOutput = 1;
  static constexpr int kFirstTensor = 2;
  static constexpr int kThreadInRow = 4;
  static constexpr int kColumns = 5;
  static constexpr int kMaxRank = 32;

  struct Offsets {
    int64_t column[kColumns];
  };
  struct Dim {
    WideDivider size;
    Offsets strides;
  };

  constexpr Offsets locate(int64_t thread) const {
    Offsets offsets{};
    TENSOR_NO_UNROLL
    for (int dim = 0; dim < rank; ++dim) {
      const auto [rest, index] = dim + 1 < rank ? dims[dim].size.divide(thread) : WideDivider::Result{0, thread};
      thread = rest;
      TENSOR_UNROLL
      for (int i = 0; i < kColumns; ++i) offsets.column[i] += index * dims[dim].strides.column[i];
    }
    return offsets;
  }

  /// The place in its row of a thread's first packet.
  static constexpr int64_t first_place(const Offsets& offsets) {
    return offsets.column[kThreadInRow] * kPacket - (offsets.column[kPosition] & (kPacket - 1));
  }

  math::Law<math::Number> law;
  math::RandomSource source;
  FaultChannel faults;
  char* data[kThreadInRow];
  ScalarType dtypes[kThreadInRow];
  /// Whether the whole packets of every operand are aligned vectors, and of the dtype that the kernel expects.
  bool vectors;
  int64_t element_strides[kThreadInRow];
  int64_t row_length;
  /// From one of a thread's packets to the next, in positions.
  int64_t spacing;
  int64_t thread_count;
  int32_t rank;
  Dim dims[kMaxRank];
};

struct ShuffleLayout {
  math::Shuffle shuffle;
  math::RandomSource source;
  WideDivider side;
  char* output;
  ScalarType dtype;
};

}  // namespace tensor::kernels
