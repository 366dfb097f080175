#include <numeric>

#include "kernels/mask/layout.h"
#include "src/cuda/backend.h"
#include "src/cuda/kernels.h"
#include "src/cuda/queue.h"

namespace tensor::cuda {
namespace {

using kernels::kBlockWarps;
using kernels::kMaskStretch;
using kernels::MaskSpans;

/// How a mask of some size is shared out, and where its counts and bits lie in a Selection.
class MaskPlan {
 public:
  explicit MaskPlan(int64_t size)
      : size_(size),
        warp_span_(round_up(ceil_div(size, MaskSpans::kMostBlocks * kBlockWarps), kMaskStretch)),
        blocks_(ceil_div(size, warp_span_ * kBlockWarps)) {}

  int64_t blocks() const { return blocks_; }
  int64_t bytes() const { return counts() * static_cast<int64_t>(sizeof(int64_t)) + round_up(size_, kMaskStretch) / 8; }
  MaskSpans spans(const Memory& marks) const {
    auto* first = reinterpret_cast<int64_t*>(marks.data());
    return {size_, warp_span_,      static_cast<uint32_t>(blocks_),
            first, first + blocks_, reinterpret_cast<uint32_t*>(first + counts())};
  }

 private:
  /// Rounded up to keep the bits on whole lines of the cache.
  int64_t counts() const { return round_up(blocks_ * (1 + kBlockWarps), 16); }

  int64_t size_;
  int64_t warp_span_;
  int64_t blocks_;
};

}  // namespace

Selection CudaBackend::survey(const Site& site, const char* mask, int64_t size, bool counts) {
  const Queue queue(site);
  const MaskPlan plan(size);
  Selection selection{queue.allocate(plan.bytes()), size};
  const Memory pinned =
      counts ? allocate_pinned(site, plan.blocks() * static_cast<int64_t>(sizeof(int64_t))) : Memory();
  auto* host_counts = reinterpret_cast<int64_t*>(pinned.data());
  queue.launch(survey_kernel(), {plan.blocks()}, kernels::SurveyLayout{plan.spans(selection.marks), mask, host_counts});
  if (!counts) return selection;
  wait(site);
  selection.count = std::reduce(host_counts, host_counts + plan.blocks());
  return selection;
}

void CudaBackend::compact(const Site& site, const Selection& selection, const CompactCall& call) {
  const Queue queue(site);
  const MaskPlan plan(selection.size);
  kernels::CompactLayout layout{plan.spans(selection.marks), call.spread.data[0], call.packed,
                                call.packed_stride,          call.capacity,       call.filler,
                                queue.fault_channel(),       call.spread.rank,    {}};
  for (int dim = 0; dim < call.spread.rank; ++dim)
    layout.dims[dim] = {kernels::WideDivider(call.spread.dims[dim].size), call.spread.dims[dim].strides[0]};
  if (call.kind == CompactCall::Kind::kCoordinates) {
    // A small mask may leave many entries to fill, which further blocks help with.
    const int64_t fillers =
        std::min(ceil_div(call.capacity - selection.count, kMaskStretch * kBlockWarps), kBlocksToFillGpu);
    return queue.launch(coordinates_kernel(), {std::max(plan.blocks(), fillers)}, layout, /*fills=*/fillers > 0);
  }
  const auto bytes = static_cast<int64_t>(elementSize(call.spread.dtypes[0]));
  queue.launch(masked_move_kernel(bytes, call.kind == CompactCall::Kind::kPack), {plan.blocks()}, layout);
}

int64_t CudaBackend::drop_repeats(const Site& site, const RepeatsCall& call) {
  using kernels::RepeatsLayout;
  const Queue queue(site);
  const int64_t blocks = ceil_div(call.size, RepeatsLayout::kPerThread * kernels::kBlockThreads);
  const Memory pinned = allocate_pinned(site, sizeof(int64_t));
  const Memory mailboxes = blocks > 1 ? queue.allocate_filled(blocks * RepeatsLayout::kMailboxBytes, 0) : Memory();
  auto* count = reinterpret_cast<int64_t*>(pinned.data());
  queue.launch(
      repeats_kernel(static_cast<int64_t>(elementSize(call.dtype))), {blocks},
      RepeatsLayout{call.input, call.size, {call.dtype, /*descending=*/false}, call.output, mailboxes.data(), count});
  wait(site);
  return *count;
}

}  // namespace tensor::cuda
