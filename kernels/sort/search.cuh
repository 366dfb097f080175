#pragma once

// A thread owns one value. The first steps of all searches read the same few elements, which the cache keeps.

#include "kernels/common/launch.cuh"
#include "kernels/index/batch.cuh"
#include "kernels/sort/layout.h"

namespace tensor::kernels {

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads) search_sorted(const __grid_constant__ SearchLayout layout) {
  const int64_t number = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  const Bits* row =
      reinterpret_cast<const Bits*>(layout.sorted) + layout.values_per_row.divide(number).quotient * layout.length;
  wait_for_earlier_kernels();
  if (number >= layout.count) return;
  const auto key = layout.ordering.key_of(reinterpret_cast<const Bits*>(layout.values)[number]);
  store_index(layout.wide, layout.output + number * (layout.wide ? sizeof(int64_t) : sizeof(int32_t)),
              math::insertion_point(layout.ordering, row, layout.length, key, layout.right));
}

}  // namespace tensor::kernels
