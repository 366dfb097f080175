// Drops repeated neighbours. Threads first count their parts, to learn where each part's elements go.

#include <numeric>
#include <span>
#include <vector>

#include "src/cpu/backend.h"
#include "src/cpu/parallel.h"
#include "src/cpu/typed.h"
#include "tensor/cpu.h"

namespace tensor::cpu {
namespace {

/// Returns how many of the elements from `first` to `last` stay, and copies those to `output` unless it is null.
template <class Bits>
int64_t keep_changes(const RepeatsCall& call, int64_t first, int64_t last, char* output) {
  using Key = math::KeyOf<Bits>;
  constexpr int64_t kBlock = 512;
  constexpr int64_t kBytes = sizeof(Bits);
  const math::Ordering ordering(call.dtype, /*descending=*/false);
  // The first is that of the element before the block.
  Key keys[kBlock + 1];
  keys[0] = ordering.key_of(load<Bits>(call.input + std::max<int64_t>(first - 1, 0) * kBytes)) + (first == 0 ? 1 : 0);
  int64_t total = 0;
  for (int64_t count = 0; first < last; first += count, keys[0] = keys[count]) {
    count = std::min(kBlock, last - first);
    const char* elements = call.input + first * kBytes;
    std::span<Key> own(keys + 1, count);
    for (int64_t i = 0; i < count; ++i) own[i] = load<Bits>(elements + i * kBytes);
    ordering.to_keys<Bits>(own);
    uint32_t changes = 0;
    for (int64_t i = 0; i < count; ++i) changes += keys[i] != keys[i + 1] ? 1 : 0;
    if (output != nullptr && changes == count) {
      std::memcpy(output + total * kBytes, elements, count * kBytes);
    } else if (output != nullptr) {
      // An element that is dropped is written all the same, which needs no branch, and the next one replaces it.
      for (int64_t i = 0, kept = 0; kept < changes; kept += keys[i] != keys[i + 1] ? 1 : 0, ++i)
        std::memcpy(output + (total + kept) * kBytes, elements + i * kBytes, kBytes);
    }
    total += changes;
  }
  return total;
}

}  // namespace

int64_t CpuBackend::drop_repeats(const Site& /*site*/, const RepeatsCall& call) {
  const auto bytes = static_cast<int64_t>(elementSize(call.dtype));
  decltype(&keep_changes<uint8_t>) keep = nullptr;
  with_word(bytes, [&]<class Bits>() { keep = keep_changes<Bits>; });
  const int64_t parts = threads_worth_waking(get_num_threads(), call.size);
  if (parts < 2) return keep(call, 0, call.size, call.output);

  std::vector<int64_t> starts(parts + 1);
  const auto keep_part = [&](int64_t part, char* output) {
    return keep(call, call.size * part / parts, call.size * (part + 1) / parts, output);
  };
  parallel_for(parts, call.size, [&](int64_t first, int64_t last) {
    for (int64_t part = first; part < last; ++part) starts[part + 1] = keep_part(part, nullptr);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  parallel_for(parts, call.size, [&](int64_t first, int64_t last) {
    for (int64_t part = first; part < last; ++part) keep_part(part, call.output + starts[part] * bytes);
  });
  return starts.back();
}

}  // namespace tensor::cpu
