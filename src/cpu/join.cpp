#include <vector>

#include "src/core/elements.h"
#include "src/cpu/backend.h"
#include "src/cpu/parallel.h"
#include "tensor/cpu.h"

namespace tensor::cpu {
namespace {

/// The longest dimension along which the parts interleave in the output, or -1.
int64_t interleaved_dim(const JoinCall& call) {
  const View& output = call.output;
  int64_t longest = -1;
  for (int64_t dim = 0; dim < std::ssize(output.sizes); ++dim) {
    const bool outer = output.strides[dim] > output.strides[call.dim] && output.sizes[dim] > 1;
    if (outer && (longest < 0 || output.sizes[dim] > output.sizes[longest])) longest = dim;
  }
  return longest;
}

}  // namespace

void CpuBackend::join(const Site& site, const JoinCall& call) {
  const int64_t numel = checked_numel(site.op, call.output.sizes);
  const int64_t count = std::ssize(call.parts);
  // A slab holds some of every part. If the parts' rows are short, it is filled while it is in the cache.
  constexpr int64_t kShortRowBytes = 256;
  // Threads that wrote shorter pieces of one row would pass its cache lines back and forth.
  constexpr int64_t kShortShareBytes = 4096;
  const int64_t row_bytes = call.output.sizes[call.dim] * call.output.strides[call.dim] * call.output.element_bytes();
  const int64_t threads = threads_worth_waking(get_num_threads(), numel);
  const int64_t slab_elements = std::max(kElementsPerTask, count * kElementsPerTask / 16);
  const int64_t wanted = std::max(row_bytes / count < kShortRowBytes ? ceil_div(numel, slab_elements) : 1,
                                  row_bytes / threads < kShortShareBytes ? threads : 1);
  const int64_t across = wanted > 1 ? interleaved_dim(call) : -1;
  const int64_t slabs = across < 0 ? 1 : std::min(wanted, call.output.sizes[across]);

  // Threads take equal ranges of the joined dimension, however long the parts are, or else whole slabs.
  const auto copy = [&](int64_t slab, int64_t first, int64_t last) {
    int64_t start = 0;
    for (const JoinPart& part : call.parts) {
      const int64_t begin = std::max(first, start);
      const int64_t end = std::min(last, start + part.length);
      if (begin < end) {
        PartCopy piece(call, part, start);
        piece.narrow(call.dim, begin - start, end - begin);
        if (slabs > 1) {
          const int64_t size = call.output.sizes[across];
          piece.narrow(across, size * slab / slabs, size * (slab + 1) / slabs - size * slab / slabs);
        }
        copy_elements(site, piece.target(), piece.source());
      }
      start += part.length;
    }
  };
  const int64_t length = call.output.sizes[call.dim];
  if (slabs > 1) {
    return parallel_for(slabs, numel, [&](int64_t first, int64_t last) {
      for (int64_t slab = first; slab < last; ++slab) copy(slab, 0, length);
    });
  }
  // A large part keeps every thread busy by itself.
  const bool large_parts = numel / count >= 32 * kElementsPerTask;
  parallel_for(length, large_parts ? 0 : numel, [&](int64_t first, int64_t last) { copy(0, first, last); });
}

}  // namespace tensor::cpu
