#ifdef __F16C__
#include <immintrin.h>
#endif

#include <array>

#include "src/cpu/kernels.h"

namespace tensor::cpu::TENSOR_INSTRUCTION_SET {
namespace {

/// Converts a prefix with instructions that compilers do not find by themselves, and returns its length.
template <class To, class From>
int64_t convert_prefix([[maybe_unused]] To* out, [[maybe_unused]] const From* in, [[maybe_unused]] int64_t count) {
  int64_t done = 0;
#ifdef __F16C__
  constexpr int64_t kLanes = 8;
  if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Half>) {
    for (; done + kLanes <= count; done += kLanes) {
      _mm256_storeu_ps(out + done, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in + done))));
    }
  } else if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, float>) {
    for (; done + kLanes <= count; done += kLanes) {
      const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(in + done), _MM_FROUND_TO_NEAREST_INT);
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out + done), halves);
    }
  }
#endif
  return done;
}

template <class To, class From>
void convert(void* output, const void* input, int64_t count) {
  auto* out = static_cast<To*>(output);
  const auto* in = static_cast<const From*>(input);
  const int64_t done = convert_prefix(out, in, count);
#pragma GCC ivdep
  for (int64_t i = done; i < count; ++i) out[i] = math::convert<To>(in[i]);
}

template <class To, class... From>
constexpr std::array<ConvertKernel, sizeof...(From)> kConversionsTo = {convert<To, From>...};

template <class... T>
ConvertKernel find(math::TypeList<T...> /*types*/, ScalarType to, ScalarType from) {
  static constexpr std::array kTable = {kConversionsTo<T, T...>...};
  return kTable[static_cast<size_t>(to)][static_cast<size_t>(from)];
}

}  // namespace

ConvertKernel convert_kernel(ScalarType to, ScalarType from) { return find(math::StoredTypes(), to, from); }

}  // namespace tensor::cpu::TENSOR_INSTRUCTION_SET
