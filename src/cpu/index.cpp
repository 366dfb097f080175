// Moving elements by index, and adding integers, which need no wider state. Threads never share a slot, so the last
// pick of each wins.

#include <algorithm>

#include "src/cpu/backend.h"
#include "src/cpu/block.h"
#include "src/cpu/kernels.h"
#include "src/cpu/line_shares.h"
#include "src/cpu/parallel.h"
#include "src/cpu/slots.h"
#include "src/cpu/typed.h"
#include "tensor/cpu.h"

namespace tensor::cpu {
namespace {

constexpr int64_t kShortRow = 8;
constexpr int64_t kBlockElements = 1024;
/// The fewest lines that repay checking their one index in a pass of its own.
constexpr int64_t kLinesPerCheck = 8;
/// Many hosts let no load pass a store whose address is not yet known, so indices are read this many at a time.
constexpr int kGroup = 4;

/// The loop over a block's columns is the inner one, so they run along a second dimension if the first is short. The
/// slots are shared out among `owners` threads.
Tiling in_blocks(const Loop& loop, const math::Axis& axis, int64_t owners) {
  const int64_t first = loop.dims[0].size;
  if (first < kShortRow && loop.rank > 1) {
    const int along = loop.dims[1].size >= kShortRow ? 1 : longest_dim(loop, 1);
    return {loop, {first, kBlockElements / first}, along, 0};
  }
  const int64_t* along_row = loop.dims[0].strides;
  if (loop.rank > 1 && along_row[kIndex] == 0 && along_row[kTable] > axis.stride && loop.dims[1].strides[kTable] == 0) {
    // A row takes one element from each of many lines, so a few of those stay in the cache for all the picks.
    constexpr int64_t kCachedBytes = 16 << 10;
    constexpr int64_t kFewestLines = 32;
    const int64_t lines = std::min(first, std::clamp(kCachedBytes / along_row[kTable], kFewestLines, kBlockElements));
    return {loop, {2 * kBlockElements / lines, lines}, 0, 1, /*row_place=*/0};
  }
  if (transposed_dim(loop, kIndex) == 1 || transposed_dim(loop, kValues) == 1) {
    // The next rows use the rest of a transposed operand's cache lines, which only short rows leave in the cache.
    constexpr int64_t kRowsAcross = 16;
    const int64_t rows = std::min(loop.dims[1].size, kRowsAcross);
    return {loop, {rows, 2 * kBlockElements / rows}};
  }
  const int64_t columns = std::min(first, kBufferElements);
  // A block's rows are prefetched together, and only the thread's own count towards its size.
  return {loop, {ceil_div(kBlockElements, columns) * (along_row[kIndex] == 0 ? owners : 1), columns}};
}

/// Whether the loop's rows are many dense lines with one index, each of which stays in the first-level cache.
bool has_lines_with_one_index(const IndexCall& call, const Loop& loop) {
  constexpr int64_t kFewestLines = 256;
  constexpr int64_t kLongestBytes = 32 << 10;
  const Loop::Dim& picks = loop.dims[0];
  return loop.rank > 1 && picks.size >= kShortRow && picks.strides[kTable] == 0 &&
         picks.strides[kValues] == call.element_bytes() && call.axis.stride == call.element_bytes() &&
         call.axis.size * call.axis.stride <= kLongestBytes && call.lines.numel() >= kFewestLines &&
         loop.dims[1].size >= kLinesPerCheck && loop.dims[1].strides[kIndex] == 0;
}

Tiling in_blocks_of_lines(const Loop& loop) {
  const int64_t columns = std::min(loop.dims[0].size, kBufferElements);
  return {loop, {std::max(kBlockElements / columns, kLinesPerCheck), columns}};
}

enum class Move : uint8_t { kGather, kAssign, kAdd };

/// Moves `count` neighbours between the values and the table.
template <Move Kind, class Word>
[[gnu::always_inline]] inline void move(char* __restrict values, char* __restrict slots, int64_t count,
                                        uint64_t factor) {
  if constexpr (Kind == Move::kAdd) {
    using Product = std::common_type_t<Word, unsigned>;
    for (size_t at = 0; at < count * sizeof(Word); at += sizeof(Word))
      store(slots + at,
            static_cast<Word>(load<Word>(slots + at) + load<Word>(values + at) * static_cast<Product>(factor)));
  } else {
    std::memcpy(Kind == Move::kGather ? values : slots, Kind == Move::kGather ? slots : values, count * sizeof(Word));
  }
}

/// The same for a pick, unless its slot is bad or another thread's. A gather leaves zeros for a bad one.
template <Move Kind, class Word>
[[gnu::always_inline]] inline void move_if(bool wanted, char* values, char* line, int64_t slot, int64_t slot_stride,
                                           int64_t count, uint64_t factor) {
  if (wanted) [[likely]] {
    move<Kind, Word>(values, line + slot * slot_stride, count, factor);
  } else if constexpr (Kind == Move::kGather) {
    std::memset(values, 0, count * sizeof(Word));
  }
}

/// Moves one block whose rows each have one index, but only for the slots in `own`.
template <Move Kind, class Word, class Index>
void move_rows(const Tiling::Tile& tile, int64_t slot_stride, uint64_t factor, SlotRange own, SlotFinder& find) {
  const Extent extent = tile.extent();
  const Block values = tile.block(kValues);
  const Block table = tile.block(kTable);
  const Block index = tile.block(kIndex);
  const bool dense = values.column_stride == sizeof(Word) && table.column_stride == sizeof(Word);
  // Loads from the picked rows overlap by themselves, but stores would wait for them one by one. A thread that has only
  // some of the slots also skips about in the values.
  constexpr size_t kStartBytes = 512;
  for (int64_t row = 0; Kind != Move::kGather && dense && row < extent.rows; ++row) {
    const auto slot = load<Index>(index.at(row, 0).data);
    if (!own.has(slot)) continue;
    for (const char* start : {table.at(row, 0).data + slot * slot_stride, values.at(row, 0).data})
      prefetch(start, std::min(extent.columns * sizeof(Word), kStartBytes));
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    const int64_t slot = find(load<Index>(index.at(row, 0).data));
    char* value = values.at(row, 0).data;
    char* line = table.at(row, 0).data;
    const auto move_each = [&](bool wanted, int64_t value_step) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int64_t column = 0; column < extent.columns; ++column, value += value_step, line += table.column_stride)
        move_if<Kind, Word>(wanted, value, line, slot, slot_stride, 1, factor);
    };
    if (dense) {
      move_if<Kind, Word>(own.has(slot), value, line, slot, slot_stride, extent.columns, factor);
    } else if (own.has(slot) && values.column_stride == sizeof(Word)) {
      move_each(/*wanted=*/true, sizeof(Word));
    } else {
      move_each(own.has(slot), values.column_stride);
    }
  }
}

/// Calls `body(value, line, slot)` for each pick of a block, in order.
template <class Word, class Index, class Body>
TENSOR_INLINE void for_each_pick(const Tiling::Tile& tile, SlotFinder& shared_finder, const Body& body) {
  const Extent extent = tile.extent();
  const Block values = tile.block(kValues);
  const Block table = tile.block(kTable);
  const Block index = tile.block(kIndex);
  // A copy, which the compiler knows that no store reaches.
  SlotFinder find = shared_finder;
  const auto walk = [&](bool in_groups, int64_t value_step, int64_t line_step,
                        int64_t entry_step) __attribute__((always_inline)) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      char* value = values.at(row, 0).data;
      char* line = table.at(row, 0).data;
      const char* entry = index.at(row, 0).data;
      int64_t column = 0;
      for (; in_groups && column + kGroup <= extent.columns; column += kGroup) {
        Index group[kGroup];
#pragma GCC unroll 4
        for (int i = 0; i < kGroup; ++i) group[i] = load<Index>(entry + (column + i) * entry_step);
#pragma GCC unroll 4
        for (int i = 0; i < kGroup; ++i) body(value + (column + i) * value_step, line, find(group[i]));
      }
#pragma GCC unroll 2
      for (; column < extent.columns; ++column)
        body(value + column * value_step, line + column * line_step, find(load<Index>(entry + column * entry_step)));
    }
  };
  // Constant steps leave the usual loop, along one line's dense picks, enough registers.
  values.column_stride == sizeof(Word) && table.column_stride == 0 && index.column_stride == sizeof(Index)
      ? walk(/*in_groups=*/true, sizeof(Word), 0, sizeof(Index))
      : walk(/*in_groups=*/false, values.column_stride, table.column_stride, index.column_stride);
  shared_finder = find;
}

/// Moves any block. If it is Shared, other threads have the other slots.
template <Move Kind, class Word, class Index, bool Shared>
void move_block(const Tiling::Tile& tile, int64_t slot_stride, uint64_t factor, SlotRange own, SlotFinder& finder) {
  if constexpr (Shared) {
    char* table = tile.block(kTable).data;
    const auto walk = [&](const auto& offer) __attribute__((always_inline)) {
      for_each_pick<Word, Index>(tile, finder, [&](const char* value, const char* line, int64_t slot) {
        offer(own.has(slot), line - table + slot * slot_stride, load<Word>(value));
      });
    };
    for_each_own_pick<Word>(table, walk, [=](char* slot, Word value) {
      move<Kind, Word>(reinterpret_cast<char*>(&value), slot, 1, factor);
    });
  } else {
    for_each_pick<Word, Index>(tile, finder, [=](char* value, char* line, int64_t slot) {
      move_if<Kind, Word>(slot >= 0, value, line, slot, slot_stride, 1, factor);
    });
  }
}

/// Moves a block of lines with one index, which is checked once for all of them.
template <Move Kind, class Word, class Index>
void move_lines(const Tiling::Tile& tile, int64_t slot_stride, uint64_t factor, SlotRange own, SlotFinder& finder) {
  const Extent extent = tile.extent();
  const Block values = tile.block(kValues);
  const Block table = tile.block(kTable);
  const Block index = tile.block(kIndex);
  uint32_t slots[kBufferElements];
  for (int64_t column = 0; column < extent.columns; ++column) {
    const auto slot = load<Index>(index.at(0, column).data);
    if (!own.has(slot)) return move_block<Kind, Word, Index, false>(tile, slot_stride, factor, own, finder);
    slots[column] = static_cast<uint32_t>(slot);
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    const auto move_pick = [=, value = values.at(row, 0).data, line = table.at(row, 0).data](int64_t column,
                                                                                             size_t slot) {
      move<Kind, Word>(value + column * sizeof(Word), line + slot * sizeof(Word), 1, factor);
    };
    int64_t column = 0;
    for (; column + kGroup <= extent.columns; column += kGroup) {
      size_t group[kGroup];
      for (int i = 0; i < kGroup; ++i) group[i] = slots[column + i];
      for (int i = 0; i < kGroup; ++i) move_pick(column + i, group[i]);
    }
    for (; column < extent.columns; ++column) move_pick(column, slots[column]);
  }
}

/// The part of a piece's blocks that is from `first` to `last` out of `whole`.
struct Fraction {
  int64_t first = 0;
  int64_t last = 1;
  int64_t whole = 1;
};

template <Move Kind, bool Shared>
void move_piece(const IndexCall& call, const LineShares& shares, const Loop& piece, Fraction part, uint64_t factor,
                SlotRange own, SlotFinder& finder) {
  if (shares.has_strips() && !Shared && 2 * (part.last - part.first) > part.whole) shares.prefetch_table(piece);
  const bool lines = !Shared && has_lines_with_one_index(call, piece);
  const int64_t owners = Shared ? call.axis.size / std::max<int64_t>(own.size(), 1) : 1;
  const Tiling tiling = lines ? in_blocks_of_lines(piece) : in_blocks(piece, call.axis, owners);
  with_word(call.element_bytes(), [&]<class Word>() {
    with_index_type(call.lines.dtypes[kIndex], [&]<class Index>() {
      const bool rows = Tiling::Tile(tiling, 0).block(kIndex).column_stride == 0;
      const auto move_tile = rows    ? move_rows<Kind, Word, Index>
                             : lines ? move_lines<Kind, Word, Index>
                                     : move_block<Kind, Word, Index, Shared>;
      tiling.for_each(tiling.count() * part.first / part.whole, tiling.count() * part.last / part.whole,
                      [&](const Tiling::Tile& tile) {
                        if (shares.has_strips()) {
                          for (const int operand : {kIndex, kValues}) prefetch_rows(tile.block(operand), tile.extent());
                        }
                        move_tile(tile, call.axis.stride, factor, own, finder);
                      });
    });
  });
}

template <Move Kind>
void scatter_directly(const char* op, const ScatterCall& call) {
  // With this many parts for each thread, one more or less hardly shows.
  constexpr int64_t kPartsPerThread = 8;
  const int64_t threads = threads_worth_waking(get_num_threads(), call.numel() * kPickCost);
  const LineShares shares(call, kTable, threads > 1 ? threads * kPartsPerThread : 1);
  const Loop& loop = shares.loop();
  const auto factor = call.factor.as<uint64_t>();
  const int64_t parts = shares.count();
  // With too few lines to share, each thread reads all their indices and takes a range of slots. That divides only the
  // cache misses, and the work on whole rows, so the elements of a cached table are left to one thread.
  const bool rows = loop.dims[0].strides[kIndex] == 0 && loop.dims[0].size >= 32;
  const int64_t table_bytes = call.lines.numel() * call.axis.size * call.element_bytes();
  const int64_t ranges = rows || table_bytes > parts * kCachedTableBytes
                             ? std::clamp<int64_t>(threads / parts, 1, std::max<int64_t>(call.axis.size, 1))
                             : 1;
  parallel_for(parts * ranges, call.numel() * (rows ? 1 : kPickCost), [&](int64_t first, int64_t last) {
    SlotFinder finder(call.axis);
    if (first % ranges == 0 && last % ranges == 0) {
      shares.for_each(first / ranges, last / ranges, [&](const Loop& piece) {
        move_piece<Kind, false>(call, shares, piece, {}, factor, {0, call.axis.size}, finder);
      });
    } else {
      for (int64_t task = first; task < last; ++task) {
        const SlotRange own{call.axis.size * (task % ranges) / ranges, call.axis.size * (task % ranges + 1) / ranges};
        shares.for_each(task / ranges, task / ranges + 1, [&](const Loop& piece) {
          move_piece<Kind, true>(call, shares, piece, {}, factor, own, finder);
        });
      }
    }
    throw_if_fault(op, finder.fault());
  });
}

}  // namespace

void CpuBackend::gather(const Site& site, const IndexCall& call) {
  const LineShares strips(call, kValues, 1);
  // Each strip has a task for every thread, so that any number of them is shared evenly.
  const int64_t splits = get_num_threads();
  const int64_t work = call.numel() * (strips.loop().dims[0].strides[kIndex] == 0 ? 1 : kPickCost);
  parallel_for(strips.count() * splits, work, [&](int64_t first, int64_t last) {
    SlotFinder finder(call.axis);
    for (int64_t strip = first / splits; strip * splits < last; ++strip) {
      const Fraction part{std::max<int64_t>(first - strip * splits, 0), std::min(last - strip * splits, splits),
                          splits};
      strips.for_each(strip, strip + 1, [&](const Loop& piece) {
        move_piece<Move::kGather, false>(call, strips, piece, part, 0, {0, call.axis.size}, finder);
      });
    }
    throw_if_fault(site.op, finder.fault());
  });
}

void assign(const char* op, const ScatterCall& call) { scatter_directly<Move::kAssign>(op, call); }
void add_integers(const char* op, const ScatterCall& call) { scatter_directly<Move::kAdd>(op, call); }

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
