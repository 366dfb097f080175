#pragma once

// Counts and masses of tokens in bins that all the blocks of a cluster fill. Each block fills a copy of its own, and
// then adds up all the copies, so one barrier leaves every block knowing the same. A thread owns one bin.

#include "kernels/common/block.cuh"
#include "kernels/sampling/layout.h"

namespace tensor::kernels {

using math::Tally;

/// What a search measures tokens by.
using Measure = uint64_t Tally::*;

struct Bin {
  uint32_t number;
  Tally own;
  /// With all the bins before it.
  Tally through;
};

class TokenHistogram {
 public:
  /// Two sets of bins take turns, as other blocks may still be reading the last one.
  struct Shared {
    uint32_t counts[2][kMostBlockThreads];
    uint32_t low_masses[2][kMostBlockThreads];
    uint32_t high_masses[2][kMostBlockThreads];
    Bin chosen;
  };

  /// It needs a barrier before its first use.
  TENSOR_INLINE explicit TokenHistogram(Shared& shared) : shared_(shared) { clear(); }

  TENSOR_INLINE void count(uint32_t bin) const { atomicAdd(&shared_.counts[turn_][bin], 1); }

  /// Shared memory has no atomic addition of 64 bits.
  TENSOR_INLINE void weigh(uint32_t bin, uint64_t mass) const {
    const auto low = static_cast<uint32_t>(mass);
    const uint32_t carry = atomicAdd(&shared_.low_masses[turn_][bin], low) > ~low ? 1 : 0;
    const uint32_t high = static_cast<uint32_t>(mass >> 32) + carry;
    if (high != 0) atomicAdd(&shared_.high_masses[turn_][bin], high);
  }

  /// The whole cluster calls this, and each thread gets its bin. `earlier` is what comes before the first.
  TENSOR_INLINE Bin finish(Measure measure, const Tally& earlier) {
    Cluster::synchronize();
    const auto total = [&](const auto& bins) {
      uint64_t sum = 0;
      Cluster::for_each_block([&](uint32_t block) { sum += Cluster::of_block(block, bins[turn_][threadIdx.x]); });
      return sum;
    };
    Tally own{total(shared_.counts), 0};
    if (measure == &Tally::mass && own.count > 0)
      own.mass = total(shared_.low_masses) + (total(shared_.high_masses) << 32);
    turn_ ^= 1;
    clear();
    Tally through = block_prefix_sum(own);
    through += earlier;
    return {threadIdx.x, own, through};
  }

  /// The whole block calls this, and gets the bin of the one thread that `holds` what is wanted.
  TENSOR_INLINE Bin share(const Bin& bin, bool holds) const {
    if (holds) shared_.chosen = bin;
    __syncthreads();
    const Bin chosen = shared_.chosen;
    __syncthreads();
    return chosen;
  }
  TENSOR_INLINE Bin holder(const Bin& bin, Measure measure, uint64_t unit) const {
    return share(bin, bin.through.*measure - unit - 1 < bin.own.*measure);
  }
  TENSOR_INLINE Tally total(const Bin& bin) const { return share(bin, threadIdx.x == blockDim.x - 1).through; }

 private:
  TENSOR_INLINE void clear() const {
    shared_.counts[turn_][threadIdx.x] = 0;
    shared_.low_masses[turn_][threadIdx.x] = 0;
    shared_.high_masses[turn_][threadIdx.x] = 0;
  }

  Shared& shared_;
  int turn_ = 0;
};

}  // namespace tensor::kernels
