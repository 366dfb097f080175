// Scatters that reduce. Each slot's values meet in a wide state, which is rounded into the table once. Where the picks
// are many for their slots there is a state for every slot; otherwise they are sorted by slot first.

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "src/cpu/backend.h"
#include "src/cpu/block.h"
#include "src/cpu/parallel.h"
#include "src/cpu/slots.h"
#include "src/cpu/typed.h"
#include "tensor/cpu.h"

namespace tensor::cpu {
namespace {

/// The most lines that are worked on side by side.
constexpr int64_t kMostWidth = 256;
/// Narrower rows do not repay a call to a vector loop.
constexpr int64_t kWideRow = 8;
/// Going through more slots than this for each pick costs more than sorting the picks.
constexpr int64_t kSlotsPerPick = 8;

struct Pick {
  int64_t slot;
  int64_t number;

  auto operator<=>(const Pick&) const = default;
};

/// The picks of one line whose index is good, by slot and then in order.
void sort_picks(const ScatterCall& call, const char* index, SlotFinder& find, std::vector<Pick>& sorted) {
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
class Combiner {
 public:
  Combiner(const char* op, const ScatterCall& call)
      : op_(op), call_(call), dtype_(call.lines.dtypes[kTable]), factor_(call.factor.as<Term>()) {}

  void run() const {
    // As much as a core's second-level cache holds.
    constexpr int64_t kCachedStates = (1 << 20) / sizeof(State);
    const bool rows = !call_.picks_are_fast() && call_.row_length() >= kWideRow;
    const int64_t width =
        call_.picks_are_fast() ? 1 : std::min(call_.lines.dims[0].size, rows ? kMostWidth : 2 * kWideRow);
    const bool dense =
        call_.axis.size <= kSlotsPerPick * call_.picks.size && (!rows || call_.axis.size * width <= kCachedStates);
    return dense ? run_dense(width) : run_sorted();
  }

 private:
  using State = typename Running::template State<T>;
  using Term = math::Term<T>;

  const T* read(const Stage& stage, const Block& block, Extent extent) const {
    return reinterpret_cast<const T*>(stage.read(block, extent, dtype_, math::kDtypeOf<T>));
  }

  T read(const char* address) const {
    T value{};
    math::dispatch(dtype_, [&]<class Stored>() { value = math::convert<T>(load<Stored>(address)); });
    return value;
  }

  void push_row(State* states, const T* values, int64_t width) const {
    const Term factor = factor_;
    for (int64_t i = 0; i < width; ++i) math::push_scaled<Running, T>(states[i], values[i], factor);
  }

  void finish(State state, char* slot) const {
    state.push(read(slot), 0);
    math::store_as(dtype_, slot, state.value());
  }

  /// Pushes some picks of a tile of lines into `states`, which has a row for each slot from `first_slot` on.
  void accumulate(const Tiling::Tile& tile, int64_t first, int64_t last, int64_t first_slot, std::span<State> states,
                  SlotFinder& shared_finder) const {
    const Stage stage(0);
    SlotFinder find = shared_finder;
    const int64_t width = tile.extent().columns;
    const uint64_t slots = states.size() / width;
    const Block values = tile.block(kValues);
    const Block index = tile.block(kIndex);
    const Loop::Dim picks = call_.picks;
    for (int64_t count = 0; first < last; first += count) {
      count = std::min(kBufferElements / width, last - first);
      const T* terms = read(
          stage, {values.data + first * picks.strides[kValues], dtype_, picks.strides[kValues], values.column_stride},
          {count, width});
      const auto push = [&](int64_t pick, int64_t line, int64_t lines) {
        const char* entry = index.data + (first + pick) * picks.strides[kIndex] + line * index.column_stride;
        const auto own = static_cast<uint64_t>(find(load_index(index.dtype, entry)) - first_slot);
        if (own < slots) push_row(&states[own * width + line], terms + pick * width + line, lines);
      };
      if (width == 1) {
        for (int64_t pick = 0; pick < count; ++pick) push(pick, 0, 1);
      } else if (index.column_stride == 0) {
        for (int64_t pick = 0; pick < count; ++pick) push(pick, 0, width);
      } else {
        for (int64_t pick = 0; pick < count; ++pick) {
          for (int64_t line = 0; line < width; ++line) push(pick, line, 1);
        }
      }
    }
    shared_finder = find;
  }

  void finish_tile(const Tiling::Tile& tile, int64_t first_slot, std::span<const State> states) const {
    const int64_t width = tile.extent().columns;
    const Block table = tile.block(kTable);
    const auto untouched = math::bit_cast<uint64_t, Term>(State().value());
    for (int64_t slot = first_slot, at = 0; at < std::ssize(states); ++slot) {
      for (int64_t line = 0; line < width; ++line, ++at) {
        if (math::bit_cast<uint64_t, Term>(states[at].value()) == untouched) continue;
        finish(states[at], table.data + slot * call_.axis.stride + line * table.column_stride);
      }
    }
  }

  void run_dense(int64_t width) const {
    const Tiling tiling(call_.lines, {1, width});
    // Few lines are shared out by picks, in a way that does not depend on the threads, or else by slots.
    constexpr int64_t kEnoughTasks = 64;
    const int64_t picks_per_chunk = std::max(kSlotsPerPick * call_.axis.size, kElementsPerThread / width);
    const int64_t chunks = std::min(kEnoughTasks / tiling.count(), call_.picks.size / picks_per_chunk);
    if (chunks > 1) return run_in_chunks(tiling, chunks);
    const int64_t ranges = std::clamp<int64_t>(
        std::min<int64_t>(get_num_threads(), call_.numel() / kElementsPerThread) / tiling.count(), 1, call_.axis.size);
    parallel_for(tiling.count() * ranges, call_.numel(), [&](int64_t first, int64_t last) {
      SlotFinder finder(call_.axis);
      std::vector<State> states;
      for (int64_t task = first; task < last; ++task) {
        const Tiling::Tile tile(tiling, task / ranges);
        const int64_t first_slot = call_.axis.size * (task % ranges) / ranges;
        states.assign((call_.axis.size * (task % ranges + 1) / ranges - first_slot) * tile.extent().columns, {});
        accumulate(tile, 0, call_.picks.size, first_slot, states, finder);
        finish_tile(tile, first_slot, states);
      }
      throw_if_fault(op_, finder.fault());
    });
  }

  void run_in_chunks(const Tiling& tiling, int64_t chunks) const {
    std::vector<std::vector<State>> states(tiling.count() * chunks);
    std::vector<SlotFinder> finders(states.size(), SlotFinder(call_.axis));
    parallel_for(std::ssize(states), call_.numel(), [&](int64_t first, int64_t last) {
      for (int64_t task = first; task < last; ++task) {
        const Tiling::Tile tile(tiling, task / chunks);
        const int64_t chunk = task % chunks;
        states[task].resize(call_.axis.size * tile.extent().columns);
        accumulate(tile, call_.picks.size * chunk / chunks, call_.picks.size * (chunk + 1) / chunks, 0, states[task],
                   finders[task]);
      }
    });
    for (int64_t tile = 0; tile < tiling.count(); ++tile) {
      std::vector<State>& total = states[tile * chunks];
      for (int64_t chunk = 1; chunk < chunks; ++chunk) {
        for (size_t i = 0; i < total.size(); ++i) total[i].merge(states[tile * chunks + chunk][i]);
      }
      finish_tile({tiling, tile}, 0, total);
    }
    for (const SlotFinder& finder : finders) throw_if_fault(op_, finder.fault());
  }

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
    const T* own = read(stage, table, {1, width});
    Term results[kMostWidth];
    for (int64_t line = 0; line < width; ++line) {
      states[line].push(own[line], 0);
      results[line] = states[line].value();
    }
    stage.write(table, {1, width}, reinterpret_cast<const char*>(results), math::kDtypeOf<Term>, dtype_);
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

  void run_sorted() const {
    const Loop keyed = call_.lines_with_own_index(true);
    const Loop shared = call_.lines_with_own_index(false);
    const Tiling rows(shared, {1, kMostWidth});
    const auto run_lines = [&](int64_t first_line, int64_t last_line) {
      SlotFinder finder(call_.axis);
      std::vector<Pick> sorted;
      for (Cursor line(keyed, first_line); first_line < last_line; ++first_line, line.advance()) {
        sort_picks(call_, line.address(kIndex), finder, sorted);
        parallel_for(std::ssize(sorted), std::ssize(sorted) * shared.numel(), [&](int64_t first, int64_t last) {
          std::vector<State> states(shared.dims[0].size < kWideRow ? 0 : kMostWidth);
          combine_groups(line, rows, sorted, first, last, states);
        });
      }
      throw_if_fault(op_, finder.fault());
    };
    parallel_for(keyed.numel(), keyed.numel() >= get_num_threads() ? call_.numel() : 0, run_lines);
  }

  const char* op_;
  const ScatterCall& call_;
  ScalarType dtype_;
  Term factor_;
};

}  // namespace

void CpuBackend::scatter(const Site& site, const ScatterCall& call) {
  if (call.lines.data[kValues] == nullptr) {
    ScatterCall in_memory = call;
    in_memory.lines.data[kValues] = reinterpret_cast<char*>(&in_memory.number);
    return scatter(site, in_memory);
  }
  math::with_type_at(math::Combiners(), static_cast<int>(call.combine), [&]<class Running>() {
    if constexpr (std::is_same_v<Running, math::Latest>) {
      assign(site.op, call);
    } else {
      with_running_type(call.lines.dtypes[kTable], [&]<class T>() { Combiner<Running, T>(site.op, call).run(); });
    }
  });
}

}  // namespace tensor::cpu
