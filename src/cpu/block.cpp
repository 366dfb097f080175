#include "src/cpu/block.h"

#include <memory>

#include "src/cpu/kernels.h"

namespace tensor::cpu {
namespace {

struct alignas(64) Buffers {
  // The padding keeps the buffers out of each other's cache sets.
  char bytes[kMaxOperands][2][kBufferElements * sizeof(double) + 320];
};

Buffers& thread_buffers() {
  // The pointer is trivial so that it can be used, and refilled, by destructors that run after the owner's.
  static thread_local Buffers* buffers = nullptr;
  struct Owner {
    ~Owner() { delete std::exchange(buffers, nullptr); }
  };
  if (buffers == nullptr) {
    buffers = new Buffers;
    static thread_local const Owner owner;
  }
  return *buffers;
}

Loop::Dim in_steps_of(const Loop::Dim& dim, int64_t step) {
  Loop::Dim result{ceil_div(dim.size, step), {}};
  for (int operand = 0; operand < kMaxOperands && result.size > 1; ++operand) {
    result.strides[operand] = dim.strides[operand] * step;
  }
  return result;
}

}  // namespace

Stage::Stage(int operand) {
  auto& pair = thread_buffers().bytes[operand];
  buffers_[0] = pair[0];
  buffers_[1] = pair[1];
}

const char* Stage::convert(const char* values, int64_t count, ScalarType from, ScalarType to) const {
  if (from == to) return values;
  char* converted = other_than(values);
  kernels().convert(to, from)(converted, values, count);
  return converted;
}

const char* Stage::read(const Block& source, Extent extent, ScalarType via, ScalarType dtype) const {
  const char* values = source.data;
  if (!source.is_dense(extent)) {
    copy_block(dense_block(buffer(), source.dtype, extent), source, extent);
    values = buffer();
  }
  // Every float type holds a byte's values exactly.
  if (source.element_bytes() == 1 && isFloatingType(via)) via = dtype;
  return convert(convert(values, extent.numel(), source.dtype, via), extent.numel(), via, dtype);
}

void Stage::write(const Block& destination, Extent extent, const char* values, ScalarType dtype, ScalarType via) const {
  if (via != destination.dtype) {
    values = convert(values, extent.numel(), dtype, via);
    dtype = via;
  }
  if (destination.is_dense(extent) && dtype != destination.dtype) {
    kernels().convert(destination.dtype, dtype)(destination.data, values, extent.numel());
  } else {
    values = convert(values, extent.numel(), dtype, destination.dtype);
    copy_block(destination, dense_block(const_cast<char*>(values), destination.dtype, extent), extent);
  }
}

Tiling::Tiling(const Loop& loop, Extent largest, int column_dim, int row_dim)
    : columns_(loop.dims[column_dim]),
      rows_(row_dim < loop.rank && row_dim != column_dim ? loop.dims[row_dim] : Loop::Dim{1, {}}),
      largest_(largest) {
  grid_.operands = loop.operands;
  std::ranges::copy(loop.data, grid_.data);
  std::ranges::copy(loop.dtypes, grid_.dtypes);
  grid_.dims[grid_.rank++] = in_steps_of(columns_, largest.columns);
  grid_.dims[grid_.rank++] = in_steps_of(rows_, largest.rows);
  for (int dim = 0; dim < loop.rank; ++dim) {
    if (dim != column_dim && dim != row_dim) grid_.dims[grid_.rank++] = loop.dims[dim];
  }
}

}  // namespace tensor::cpu
