#include <cstring>

#include "src/cpu/backend.h"
#include "src/cpu/block.h"
#include "src/cpu/parallel.h"
#include "src/cpu/typed.h"

namespace tensor::cpu {
namespace {

/// The first kept column of a row and the end of those, given the diagonal of its first column and the step to the
/// next.
[[gnu::always_inline]] inline std::pair<int64_t, int64_t> kept_columns(const BandCall& call, int64_t first,
                                                                       int64_t step, int64_t columns) {
  if (step == 0) return {0, first >= call.least && first <= call.greatest ? columns : 0};
  const int64_t begin = std::clamp<int64_t>(step > 0 ? call.least - first : first - call.greatest, 0, columns);
  return {begin, std::clamp(1 + (step > 0 ? call.greatest - first : first - call.least), begin, columns)};
}

template <class Word>
void copy_band(const BandCall& call, const Tiling::Tile& tile) {
  constexpr int64_t kWordBytes = sizeof(Word);
  // Shorter rows do not repay three calls.
  constexpr int64_t kLongRow = 16;
  const Extent extent = tile.extent();
  const Block result = tile.block(0);
  const Block input = tile.block(1);
  const Block diagonals = tile.block(2);
  const bool by_runs = extent.columns >= kLongRow && result.has_dense_rows(extent) && input.has_dense_rows(extent);
  for (int64_t row = 0; row < extent.rows; ++row) {
    char* to = result.data + row * result.row_stride;
    const char* from = input.data + row * input.row_stride;
    const auto [begin, end] =
        kept_columns(call, tile.offset(2) + row * diagonals.row_stride, diagonals.column_stride, extent.columns);
    if (by_runs) {
      std::memset(to, 0, begin * kWordBytes);
      std::memmove(to + begin * kWordBytes, from + begin * kWordBytes, (end - begin) * kWordBytes);
      std::memset(to + end * kWordBytes, 0, (extent.columns - end) * kWordBytes);
      continue;
    }
    for (int64_t column = 0; column < extent.columns; ++column) {
      const Word kept = static_cast<uint64_t>(column - begin) < static_cast<uint64_t>(end - begin) ? ~Word{0} : 0;
      store<Word>(to + column * result.column_stride, load<Word>(from + column * input.column_stride) & kept);
    }
  }
}

}  // namespace

void CpuBackend::band(const Site& /*site*/, const BandCall& call) {
  const Tiling tiling = plan_blocks(call.loop, /*buffered=*/false);
  with_word(static_cast<int64_t>(elementSize(call.loop.dtypes[0])), [&]<class Word>() {
    parallel_for(tiling.count(), call.loop.numel(), [&](int64_t first, int64_t last) {
      tiling.for_each(first, last, [&](const Tiling::Tile& tile) { copy_band<Word>(call, tile); });
    });
  });
}

}  // namespace tensor::cpu
