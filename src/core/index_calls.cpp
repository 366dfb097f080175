#include "src/core/index_calls.h"

namespace tensor {
namespace {

/// Picks are as close in the table as slots are.
Loop::Dim as_ordered(const IndexCall& call) {
  Loop::Dim picks = call.picks;
  picks.strides[IndexCall::kTable] = call.axis.stride;
  return picks;
}

}  // namespace

bool IndexCall::picks_are_fast() const {
  return lines.dims[0].size == 1 || (picks.size > 1 && is_faster(as_ordered(*this), lines.dims[0]));
}

Loop IndexCall::lines_with_own_index(bool own) const {
  Loop loop = lines;
  const auto other = [&](const Loop::Dim& dim) { return (dim.strides[kIndex] != 0) != own; };
  loop.rank = static_cast<int>(std::remove_if(loop.dims, loop.dims + loop.rank, other) - loop.dims);
  if (loop.rank == 0) loop.dims[loop.rank++] = {1, {}};
  return loop;
}

Loop IndexCall::all_picks() const {
  Loop loop = lines;
  loop.dims[insert_dim(loop, as_ordered(*this))] = picks;
  return loop;
}

}  // namespace tensor
