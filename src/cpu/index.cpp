// Moving elements by index. Threads never share a slot, so the last pick of each wins.

#include <algorithm>

#include "src/cpu/backend.h"
#include "src/cpu/block.h"
#include "src/cpu/parallel.h"
#include "src/cpu/slots.h"
#include "src/cpu/typed.h"
#include "tensor/cpu.h"

namespace tensor::cpu {
namespace {

Tiling in_blocks(const Loop& loop) {
  const int64_t columns = std::min(loop.dims[0].size, kElementsPerThread);
  return {loop, {ceil_div(kBufferElements, columns), columns}};
}

struct SlotRange {
  int64_t first;
  int64_t last;
};

/// Moves one block between the values and the table, but only for the slots in `own`.
template <class Word, class Index, bool Gathers>
void move_block(const Tiling::Tile& tile, int64_t slot_stride, SlotRange own, SlotFinder& shared_finder) {
  const auto [rows, columns] = tile.extent();
  const Block values = tile.block(kValues);
  const Block table = tile.block(kTable);
  const Block index = tile.block(kIndex);
  // A copy, which the compiler knows that no store reaches.
  SlotFinder find = shared_finder;
  const auto move = [&](char* value, char* line, int64_t slot, size_t bytes) {
    if constexpr (Gathers) {
      slot >= 0 ? std::memcpy(value, line + slot * slot_stride, bytes) : std::memset(value, 0, bytes);
    } else if (slot >= own.first && slot < own.last) {
      std::memcpy(line + slot * slot_stride, value, bytes);
    }
  };
  const bool whole_rows =
      index.column_stride == 0 && values.column_stride == sizeof(Word) && table.column_stride == sizeof(Word);
  for (int64_t row = 0; row < rows; ++row) {
    char* value = values.data + row * values.row_stride;
    char* line = table.data + row * table.row_stride;
    const char* entry = index.data + row * index.row_stride;
    if (whole_rows) {
      move(value, line, find(load<Index>(entry)), columns * sizeof(Word));
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      move(value + column * values.column_stride, line + column * table.column_stride,
           find(load<Index>(entry + column * index.column_stride)), sizeof(Word));
    }
  }
  shared_finder = find;
}

template <bool Gathers>
void move_blocks(const char* op, const IndexCall& call, const Tiling& tiling, int64_t first, int64_t last,
                 SlotRange own) {
  SlotFinder finder(call.axis);
  with_word(call.element_bytes(), [&]<class Word>() {
    with_index_type(call.lines.dtypes[kIndex], [&]<class Index>() {
      tiling.for_each(first, last, [&](const Tiling::Tile& tile) {
        move_block<Word, Index, Gathers>(tile, call.axis.stride, own, finder);
      });
    });
  });
  throw_if_fault(op, finder.fault());
}

/// A dimension of lines that gives each thread long enough runs, or -1.
int lines_to_share(const Loop& loop) {
  constexpr int64_t kShortestRun = 1024;
  int64_t inner = loop.numel();
  for (int dim = loop.rank - 1; dim >= 0; --dim) {
    const int64_t each = loop.dims[dim].size / get_num_threads();
    inner /= loop.dims[dim].size;
    if (loop.dims[dim].strides[kTable] != 0 && each * inner >= kShortestRun) return dim;
  }
  return -1;
}

}  // namespace

void CpuBackend::gather(const Site& site, const IndexCall& call) {
  const Tiling tiling = in_blocks(call.all_picks());
  parallel_for(tiling.count(), call.numel(),
               [&](int64_t first, int64_t last) { move_blocks<true>(site.op, call, tiling, first, last, {}); });
}

void assign(const char* op, const ScatterCall& call) {
  const Loop loop = call.all_picks();
  const int dim = lines_to_share(loop);
  // Without lines to share, every thread reads all the indices and takes its own range of slots.
  parallel_for(dim < 0 ? call.axis.size : loop.dims[dim].size, call.numel(), [&](int64_t first, int64_t last) {
    const Tiling tiling = in_blocks(dim < 0 ? loop : narrow_loop(loop, dim, first, last - first));
    move_blocks<false>(op, call, tiling, 0, tiling.count(),
                       dim < 0 ? SlotRange{first, last} : SlotRange{0, call.axis.size});
  });
}

void CpuBackend::locate(const Site& site, const LocateCall& call) {
  const Loop& loop = call.loop;
  parallel_for(loop.numel(), loop.numel(), [&](int64_t first, int64_t last) {
    for (Cursor cursor(loop, first); first < last; ++first, cursor.advance()) {
      int64_t sum = 0;
      for (int operand = 1; operand < loop.operands; ++operand) {
        const math::Axis& axis = call.axes[operand - 1];
        const int64_t index = load_index(loop.dtypes[operand], cursor.address(operand));
        if (!axis.has(axis.slot(index))) throw_if_fault(site.op, axis.fault(index));
        sum += axis.slot(index) * axis.stride;
      }
      store_index(loop.dtypes[0], cursor.address(0), sum);
    }
  });
}

void CpuBackend::number_runs(const Site& site, const RunsCall& call) {
  const auto* ends = reinterpret_cast<const int64_t*>(call.ends);
  for (int64_t run = 0; run < call.runs; ++run)
    throw_if_fault(site.op, math::check_run(ends, run, call.runs, call.total));
  with_index_type(call.dtype, [&]<class Index>() {
    auto* output = reinterpret_cast<Index*>(call.output);
    parallel_for(call.runs, call.total, [&](int64_t first, int64_t last) {
      for (int64_t run = first; run < last; ++run)
        std::fill(output + (run == 0 ? 0 : ends[run - 1]), output + ends[run], static_cast<Index>(run));
    });
  });
}

}  // namespace tensor::cpu
