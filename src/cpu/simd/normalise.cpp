#include "src/cpu/kernels.h"
#include "src/cpu/simd/lanes_math.h"

namespace tensor::cpu::TENSOR_INSTRUCTION_SET {
namespace {

/// Merges `term(value)` over a line in as many strands whatever the instruction set, so that all give one answer.
template <class State, class T, class Term, class Merge>
TENSOR_INLINE State merge_line(const T* line, int64_t length, State neutral, const Term& term, const Merge& merge) {
  constexpr int kStrands = 16;
  State total = neutral;
  int64_t done = 0;
  if (length >= kStrands) {
    State strands[kStrands];
    for (State& strand : strands) strand = neutral;
    for (; done + kStrands <= length; done += kStrands) {
#pragma omp simd
      for (int i = 0; i < kStrands; ++i) strands[i] = merge(strands[i], term(line[done + i]));
    }
    for (const State strand : strands) total = merge(total, strand);
  }
  for (; done < length; ++done) total = merge(total, term(line[done]));
  return total;
}

template <class T, class Term>
double sum_line(const T* line, int64_t length, const Term& term) {
  // Longer lines are summed pairwise.
  constexpr int64_t kLongest = 512;
  if (length > kLongest) {
    const int64_t half = (length / 2 + kLongest - 1) / kLongest * kLongest;
    return sum_line(line, half, term) + sum_line(line + half, length - half, term);
  }
  return merge_line(line, length, 0.0, term, [](double a, double b) { return a + b; });
}

template <class T>
void softmax(bool logarithm, const T* line, int64_t length, T* result, T* spare) {
  const T peak = merge_line(
      line, length, -math::kInfinity<T>, [](T value) { return value; }, [](T a, T b) { return a > b ? a : b; });
  T* powers = logarithm ? spare : result;
  const auto step = [&](int64_t first, int64_t lanes) __attribute__((always_inline)) {
    exp(Lanes<T>::load(line + first, lanes) - Lanes<T>(peak)).store(powers + first, lanes);
  };
  int64_t first = 0;
  for (; first + Lanes<T>::kCount <= length; first += Lanes<T>::kCount) step(first, Lanes<T>::kCount);
  if (first < length) step(first, length - first);
  const double sum = sum_line(powers, length, [](double power) { return power; });
  const auto factor = static_cast<T>(logarithm ? std::log(sum) : 1 / sum);
  for (int64_t i = 0; i < length; ++i) result[i] = logarithm ? line[i] - peak - factor : powers[i] * factor;
}

template <class T>
void standardise(bool centres, const math::NormalisedLines& lines, const T* line, T* result) {
  const int64_t length = lines.length;
  const math::Centre<T> centre(
      centres ? sum_line(line, length, [](double value) { return value; }) / static_cast<double>(length) : 0);
  const T scale = math::inverse_spread<T>(sum_line(line, length,
                                                   [&](T value) {
                                                     const double offset = centre.offset_of(value);
                                                     return offset * offset;
                                                   }),
                                          lines);
  for (int64_t i = 0; i < length; ++i) result[i] = centre.offset_of(line[i]) * scale;
  if (const auto* weight = reinterpret_cast<const T*>(lines.weight)) {
    for (int64_t i = 0; i < length; ++i) result[i] *= weight[i];
  }
  if (const auto* bias = reinterpret_cast<const T*>(lines.bias)) {
    for (int64_t i = 0; i < length; ++i) result[i] += bias[i];
  }
}

template <class T>
void normalise(math::Normalisation kind, const math::NormalisedLines& lines, void* spare) {
  using enum math::Normalisation;
  for (int64_t i = 0; i < lines.outer; ++i) {
    const T* line = reinterpret_cast<const T*>(lines.input) + i * lines.outer_stride;
    T* result = reinterpret_cast<T*>(lines.result) + i * lines.length;
    (kind == kSoftmax || kind == kLogSoftmax)
        ? softmax(kind == kLogSoftmax, line, lines.length, result, static_cast<T*>(spare))
        : standardise(kind == kLayerNorm, lines, line, result);
  }
}

}  // namespace

NormaliseKernel normalise_kernel(ScalarType dtype) { return dtype == kFloat ? normalise<float> : normalise<double>; }

}  // namespace tensor::cpu::TENSOR_INSTRUCTION_SET
