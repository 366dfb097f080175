#ifdef __F16C__
#include <immintrin.h>
#endif

#include <array>

#include "src/cpu/kernels.h"

namespace tensor::cpu::TENSOR_INSTRUCTION_SET {
namespace {

template <class To, class From>
constexpr bool kWidens = std::is_same_v<To, float> && std::is_same_v<From, Half>;

/// Converts a prefix with instructions that compilers do not find by themselves, and returns its length.
template <class To, class From>
int64_t convert_prefix([[maybe_unused]] To* out, [[maybe_unused]] const From* in, [[maybe_unused]] int64_t count) {
  int64_t done = 0;
#ifdef __AVX512F__
  // The forms without a mask draw a false warning from GCC 12.
  constexpr __mmask16 kAll = 0xFFFF;
  for (; kWidens<To, From> && done + 16 <= count; done += 16)
    _mm512_storeu_ps(out + done,
                     _mm512_maskz_cvtph_ps(kAll, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(in + done))));
  for (; kWidens<From, To> && done + 16 <= count; done += 16) {
    const __m256i halves = _mm512_maskz_cvtps_ph(kAll, _mm512_loadu_ps(in + done), _MM_FROUND_TO_NEAREST_INT);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + done), halves);
  }
#endif
#ifdef __F16C__
  for (; kWidens<To, From> && done + 8 <= count; done += 8) {
    _mm256_storeu_ps(reinterpret_cast<float*>(out + done),
                     _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(in + done))));
  }
  for (; kWidens<From, To> && done + 8 <= count; done += 8) {
    const __m128i halves =
        _mm256_cvtps_ph(_mm256_loadu_ps(reinterpret_cast<const float*>(in + done)), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + done), halves);
  }
#endif
  return done;
}

template <class T>
TENSOR_INLINE T as_number(T value) {
  return value;
}
/// GCC does not vectorise the conversion of a comparison to a float.
TENSOR_INLINE uint8_t as_number(const math::Bool& value) { return math::least<uint8_t>(value.byte, 1); }

template <class To, class From>
void convert(void* output, const void* input, int64_t count) {
  auto* out = static_cast<To*>(output);
  const auto* in = static_cast<const From*>(input);
  const auto convert_range = [&](int64_t first, int64_t size) __attribute__((always_inline)) {
    const int64_t done = convert_prefix(out + first, in + first, size);
#pragma GCC ivdep
    for (int64_t i = done; i < size; ++i) out[first + i] = math::convert<To>(as_number(in[first + i]));
  };
  int64_t first = 0;
  if constexpr (math::kIsFloat16<From> && std::is_same_v<To, float>) {
    constexpr int64_t kStep = 128;
    // A shorter run may be a picked row, and then what follows it is not wanted.
    constexpr int64_t kLongRun = 512;
    for (; count >= kLongRun && first + kStep <= count; first += kStep) {
      prefetch_ahead(in + first, kStep * sizeof(From));
      convert_range(first, kStep);
    }
  }
  if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, double>) {
    constexpr int64_t kStep = 64;
    for (; first + kStep <= count; first += kStep) {
      float narrowed[kStep];
      for (int64_t i = 0; i < kStep; ++i) narrowed[i] = detail::before_narrowing(in[first + i]);
      convert<Half, float>(out + first, narrowed, kStep);
    }
  }
  convert_range(first, count - first);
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
