#pragma once

// A thread takes a few values through their searches side by side. The first steps are the same few elements for all,
// so a block keeps their keys in shared memory.

#include "kernels/common/launch.cuh"
#include "kernels/index/batch.cuh"
#include "kernels/sort/layout.h"

namespace tensor::kernels {

template <class Bits>
TENSOR_INLINE void search_tile(const SearchLayout& layout, int64_t tile, const math::KeyOf<Bits>* samples,
                               uint32_t sample_count) {
  using Key = math::KeyOf<Bits>;
  constexpr int kTogether = SearchLayout::kPerThread;
  const auto* sorted = reinterpret_cast<const Bits*>(layout.sorted);
  const int64_t first = tile * SearchLayout::kTileValues + threadIdx.x;
  const auto number_of = [&](int k) { return min(first + k * kBlockThreads, layout.count - 1); };
  Key keys[kTogether];
#pragma unroll
  for (int k = 0; k < kTogether; ++k) keys[k] = reinterpret_cast<const Bits*>(layout.values)[number_of(k)];
  layout.ordering.to_keys<Bits>(keys);

  const auto is_after = [&](int k, Key other) { return (keys[k] > other) | (layout.right & (keys[k] == other)); };
  uint32_t spans[kTogether] = {};
  for (uint32_t left = sample_count + 1; left > 1; left -= left / 2) {
#pragma unroll
    for (int k = 0; k < kTogether; ++k) spans[k] += is_after(k, samples[spans[k] + left / 2 - 1]) ? left / 2 : 0;
  }
  int64_t places[kTogether];
  const Bits* rows[kTogether];
#pragma unroll
  for (int k = 0; k < kTogether; ++k) {
    places[k] = int64_t{spans[k]} << layout.span_log2;
    rows[k] = sorted + (sample_count > 0 ? 0 : layout.values_per_row.divide(number_of(k)).quotient * layout.length);
  }
  for (int64_t step = int64_t{1} << layout.span_log2 >> 1; step > 0; step /= 2) {
    Key others[kTogether];
#pragma unroll
    for (int k = 0; k < kTogether; ++k) others[k] = rows[k][min(places[k] + step, layout.length) - 1];
    layout.ordering.to_keys<Bits>(others);
#pragma unroll
    for (int k = 0; k < kTogether; ++k)
      places[k] = is_after(k, others[k]) ? min(places[k] + step, layout.length) : places[k];
  }
#pragma unroll
  for (int k = 0; k < kTogether; ++k) {
    if (first + k * kBlockThreads < layout.count)
      store_index(layout.wide, layout.output + number_of(k) * (layout.wide ? sizeof(int64_t) : sizeof(int32_t)),
                  places[k]);
  }
}

template <class Bits>
__global__ void __launch_bounds__(kBlockThreads) search_sorted(const __grid_constant__ SearchLayout layout) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  auto* samples = reinterpret_cast<math::KeyOf<Bits>*>(shared);
  const auto sample_count = static_cast<uint32_t>(layout.length >> layout.span_log2);
  wait_for_earlier_kernels();
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < sample_count; i += kBlockThreads)
    samples[i] =
        layout.ordering.key_of(reinterpret_cast<const Bits*>(layout.sorted)[(int64_t{i + 1} << layout.span_log2) - 1]);
  __syncthreads();
#pragma unroll 1
  for (int64_t tile = blockIdx.x; tile * SearchLayout::kTileValues < layout.count; tile += gridDim.x)
    search_tile<Bits>(layout, tile, samples, sample_count);
}

}  // namespace tensor::kernels
