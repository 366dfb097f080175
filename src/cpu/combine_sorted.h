#pragma once

// A reducing scatter that sorts each line's picks by slot, and then needs the states of one row of the table at a time.

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "src/cpu/combiner.h"
#include "src/cpu/parallel.h"
#include "tensor/cpu.h"

namespace tensor::cpu {

struct Pick {
  int64_t slot;
  int64_t number;

  auto operator<=>(const Pick&) const = default;
};

/// The picks of one line whose index is good, by slot and then in order.
inline void sort_picks(const ScatterCall& call, const char* index, SlotFinder& find, std::vector<Pick>& sorted) {
  const auto for_each_pick = [&](const auto& body) {
    for (int64_t number = 0; number < call.picks.size; ++number) {
      const int64_t slot = find(load_index(call.lines.dtypes[kIndex], index + number * call.picks.strides[kIndex]));
      if (slot >= 0) body(Pick{slot, number});
    }
  };
  sorted.clear();
  if (call.axis.size > kSlotsPerPick * call.picks.size) {
    for_each_pick([&](Pick pick) { sorted.push_back(pick); });
    std::ranges::sort(sorted);
    return;
  }
  std::vector<int64_t> starts(call.axis.size + 1);
  for_each_pick([&](Pick pick) { ++starts[pick.slot + 1]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  sorted.resize(starts.back());
  for_each_pick([&](Pick pick) { sorted[starts[pick.slot]++] = pick; });
}

template <class Running, class T>
class SortedCombiner : Combiner<Running, T> {
  using Base = Combiner<Running, T>;
  using Base::call_;
  using Base::factor_;
  using Base::finish;
  using Base::push_row;
  using Base::read;
  using Base::site_;
  using typename Base::State;

 public:
  using Base::Base;

  void run() const {
    const Loop keyed = call_.lines_with_own_index(true);
    const Loop shared = call_.lines_with_own_index(false);
    const Tiling rows(shared, {1, kMostLinesTogether});
    const auto run_lines = [&](int64_t first_line, int64_t last_line) {
      SlotFinder finder(call_.axis);
      std::vector<Pick> sorted;
      for (Cursor line(keyed, first_line); first_line < last_line; ++first_line, line.advance()) {
        sort_picks(call_, line.address(kIndex), finder, sorted);
        parallel_for(std::ssize(sorted), std::ssize(sorted) * shared.numel(), [&](int64_t first, int64_t last) {
          std::vector<State> states(shared.dims[0].size < kWideRow ? 0 : kMostLinesTogether);
          combine_groups(line, rows, sorted, first, last, states);
        });
      }
      throw_if_fault(site_.op, finder.fault());
    };
    parallel_for(keyed.numel(), keyed.numel() >= get_num_threads() ? call_.numel() : 0, run_lines);
  }

 private:
  /// Combines the first `count` of the picks that are left, which have one slot, into a row of it. The blocks are those
  /// of pick 0 and of the slot.
  void combine_row(std::span<const Pick> rest, size_t count, Block values, const Block& table, int64_t width,
                   std::span<State> states) const {
    const std::span<const Pick> group = rest.first(count);
    char* const first_pick = values.data;
    if (width < kWideRow) {
      for (int64_t line = 0; line < width; ++line) {
        State state;
        for (const Pick& pick : group) {
          math::push_scaled<Running, T>(
              state, read(first_pick + pick.number * call_.picks.strides[kValues] + line * values.column_stride),
              factor_);
        }
        finish(state, table.data + line * table.column_stride);
      }
      return;
    }
    const Stage stage(0);
    std::fill_n(states.data(), width, State());
    // The rows lie anywhere, so the hardware cannot see them coming.
    constexpr size_t kRowsAhead = 4;
    const auto prefetch = [&](const char* row, int64_t stride) {
      for (int64_t byte = 0; stride == values.element_bytes() && byte < width * stride; byte += 64)
        __builtin_prefetch(row + byte);
    };
    prefetch(table.data, table.column_stride);
    for (size_t i = 0; i < count; ++i) {
      prefetch(first_pick + rest[std::min(i + kRowsAhead, rest.size() - 1)].number * call_.picks.strides[kValues],
               values.column_stride);
      values.data = first_pick + rest[i].number * call_.picks.strides[kValues];
      push_row(states.data(), read(stage, values, {1, width}), width);
    }
    finish(states.data(), table, {1, width});
  }

  /// Takes the groups that start from `first` to `last`.
  void combine_groups(const Cursor& line, const Tiling& rows, std::span<const Pick> sorted, int64_t first, int64_t last,
                      std::span<State> states) const {
    while (first > 0 && first < last && sorted[first].slot == sorted[first - 1].slot) ++first;
    for (int64_t end = first; first < last; first = end) {
      while (end < std::ssize(sorted) && sorted[end].slot == sorted[first].slot) ++end;
      rows.for_each(0, rows.count(), [&](const Tiling::Tile& row) {
        Block values = row.block(kValues);
        Block table = row.block(kTable);
        values.data += line.offset(kValues);
        table.data += line.offset(kTable) + sorted[first].slot * call_.axis.stride;
        combine_row(sorted.subspan(first), end - first, values, table, row.extent().columns, states);
      });
    }
  }
};

}  // namespace tensor::cpu
