#pragma once

// A distribution makes the element at each logical position from the word at that position. It is a struct with
//   value(variate, law)   where the variate is the word, or one of `variates(even, odd)` if it is kPaired;
//   check(law)            if tensors may stand in for the law's `a` and `b`; they are usually of type Operand;
//   is_enough(word, law) and retry(words, position, law)   if a rare word does not settle the value.

#include "kernels/math/fault.h"
#include "kernels/math/ordering.h"
#include "kernels/math/philox.h"
#include "kernels/math/variates.h"

namespace tensor::math {

/// A distribution's parameters, and the range that its values are kept in so that the cast to the dtype stays in it.
template <class T>
struct Law {
  TENSOR_INLINE T bounded(T value) const { return least(greatest(value, lowest), highest); }

  T a;
  T b;
  T c;
  T lowest;
  T highest;
};

template <class T>
TENSOR_INLINE Law<T> law_as(const Law<Number>& law) {
  return {law.a.as<T>(), law.b.as<T>(), law.c.as<T>(), law.lowest.as<T>(), law.highest.as<T>()};
}

template <class ValueType, class WordType = WordOf<ValueType>, class ParameterType = ValueType>
struct Distribution {
  using Value = ValueType;
  using Word = WordType;
  using Parameter = ParameterType;
  using Operand = ParameterType;

  static constexpr bool kPaired = false;
  static constexpr bool kReadsTensors = false;
  static constexpr bool kRetries = false;
  static constexpr bool writes(ScalarType /*dtype*/) { return true; }
};

template <class T>
struct Continuous : Distribution<T> {
  static constexpr bool writes(ScalarType dtype) { return compute_dtype(dtype) == kDtypeOf<T>; }
};

/// a + b u. The 16-bit floats round down, so that each value is as likely as the gap above it is wide.
template <class Stored, class T = Compute<Stored>>
struct Uniform : Distribution<T> {
  static constexpr bool writes(ScalarType dtype) { return dtype == kDtypeOf<Stored>; }

  TENSOR_INLINE static T value(WordOf<T> word, const Law<T>& law) {
    T value = fma(unit_uniform<T>(word), law.b, law.a);
    if constexpr (std::is_same_v<Stored, Half>) value = floor(value * 0x1p24F) * 0x1p-24F;
    if constexpr (kIsFloat16<Stored>) {
      constexpr uint32_t kDropped = (1 << (kFractionBits<float> - kFractionBits<Stored>)) - 1;
      value = bit_cast<float>((bit_cast<uint32_t>(value) + (value < 0 ? kDropped : 0)) & ~kDropped);
    }
    return law.bounded(value);
  }
};

/// With mean a and standard deviation b.
template <class T>
struct Normal : Continuous<T> {
  static constexpr bool kPaired = true;

  TENSOR_INLINE static Point<T> variates(WordOf<T> even, WordOf<T> odd) { return standard_normals<T>(even, odd); }
  TENSOR_INLINE static T value(T variate, const Law<T>& law) { return fma(variate, law.b, law.a); }
};

template <class T>
TENSOR_INLINE Fault check_std(T deviation) {
  return deviation >= 0 && deviation < kInfinity<T> ? Fault() : Fault::of_real(FaultKind::kBadStd, deviation);
}

template <class Stored, class T = Compute<Stored>>
struct NormalOfTensors : Normal<T> {
  using Operand = Stored;
  static constexpr bool kReadsTensors = true;
  static constexpr bool writes(ScalarType dtype) { return dtype == kDtypeOf<Stored>; }

  TENSOR_INLINE static Fault check(const Law<T>& law) { return check_std(law.b); }
};

/// Its logarithm to base 2 has mean a and standard deviation b.
template <class T>
struct LogNormal : Normal<T> {
  TENSOR_INLINE static T value(T variate, const Law<T>& law) {
    return law.bounded(portable_exp2(Normal<T>::value(variate, law)));
  }
};

/// With mean a.
template <class T>
struct Exponential : Continuous<T> {
  TENSOR_INLINE static T value(WordOf<T> word, const Law<T>& law) {
    return law.bounded(standard_exponential<T>(word) * law.a);
  }
};

/// With median a and scale b.
template <class T>
struct Cauchy : Continuous<T> {
  TENSOR_INLINE static T value(WordOf<T> word, const Law<T>& law) {
    return law.bounded(fma(standard_cauchy<T>(word), law.b, law.a));
  }
};

/// An exponential with mean a, rounded up.
template <class T>
struct Geometric : Distribution<T> {
  TENSOR_INLINE static T value(WordOf<T> word, const Law<T>& law) {
    return law.bounded(ceil(standard_exponential<T>(word) * law.a));
  }
};

/// 1 for the first a words.
struct Bernoulli : Distribution<uint8_t, uint32_t, int64_t> {
  TENSOR_INLINE static uint8_t value(uint32_t word, const Law<int64_t>& law) {
    return law.a != 0 && word <= static_cast<uint32_t>(law.a - 1) ? 1 : 0;
  }
};

template <class T>
TENSOR_INLINE Fault check_probability(T p) {
  return p >= 0 && p <= 1 ? Fault() : Fault::of_real(FaultKind::kBadProbability, p);
}

/// The words below this give 1.
template <class T>
TENSOR_INLINE T bernoulli_threshold(T p) {
  return rint(p * T{0x1p32});
}

/// With probability a.
template <class Stored, class T = Compute<Stored>>
struct BernoulliOfTensor : Distribution<uint8_t, uint32_t, T> {
  using Operand = Stored;
  static constexpr bool kReadsTensors = true;

  TENSOR_INLINE static Fault check(const Law<T>& law) { return check_probability(law.a); }
  TENSOR_INLINE static uint8_t value(uint32_t word, const Law<T>& law) {
    return static_cast<double>(word) < bernoulli_threshold(law.a) ? 1 : 0;
  }
};

/// From a to a + b, by Lemire's method: the c words that would make some values likelier than others are drawn again.
template <class Word>
struct Integers : Distribution<int64_t, Word> {
  static constexpr bool kRetries = true;

  TENSOR_INLINE static WideProduct<Word> scaled(Word word, const Law<int64_t>& law) {
    // A range of all 2^64 integers wraps to 0.
    const auto range = static_cast<Word>(modular(law.b) + 1);
    return sizeof(Word) == sizeof(uint64_t) && range == 0 ? WideProduct<Word>{word, 0} : multiply_wide(word, range);
  }
  TENSOR_INLINE static bool is_enough(Word word, const Law<int64_t>& law) {
    return scaled(word, law).low >= static_cast<Word>(law.c);
  }
  TENSOR_INLINE static int64_t value(Word word, const Law<int64_t>& law) {
    return law.bounded(static_cast<int64_t>(modular(law.a) + scaled(word, law).high));
  }
  TENSOR_INLINE static int64_t retry(const RandomWords& words, int64_t position, const Law<int64_t>& law) {
    for (uint64_t attempt = 1;; ++attempt) {
      const Word word = words.word<Word>(position, attempt);
      if (is_enough(word, law)) return value(word, law);
    }
  }
};

template <class T>
TENSOR_INLINE Fault check_weight(T weight) {
  return weight >= 0 && weight < kInfinity<T> ? Fault() : Fault::of_real(FaultKind::kBadWeight, weight);
}

/// The time of a category without weight.
template <class Time>
inline constexpr Time kNever = std::numeric_limits<Time>::max();

/// When a category of weight a finishes an exponential race, whose order is that of draws without replacement.
/// The time is a float with its sign bit given to the exponent, so no weight overflows it, and sorts as an integer.
template <class Stored, class T>
struct RaceTime : Distribution<std::make_signed_t<WordOf<T>>, WordOf<T>, T> {
  using Operand = Stored;
  using Word = WordOf<T>;
  using Time = std::make_signed_t<Word>;
  static constexpr bool kReadsTensors = true;
  /// A weight far below the others wins only with a variate far below 2^-32, which takes a second word.
  static constexpr bool kRetries = sizeof(Word) == sizeof(uint32_t);
  static constexpr bool writes(ScalarType dtype) { return dtype == kDtypeOf<Time>; }

  TENSOR_INLINE static Fault check(const Law<T>& law) { return check_weight(law.a); }
  TENSOR_INLINE static Time value(Word word, const Law<T>& law) { return over(standard_exponential<T>(word), law.a); }
  TENSOR_INLINE static bool is_enough(Word word, const Law<T>& /*law*/) { return ~word >= kCoarseWords; }
  TENSOR_INLINE static Time retry(const RandomWords& words, int64_t position, const Law<T>& law) {
    const auto steps = static_cast<T>(~words.word<Word>(position));
    return over((steps + positive_uniform<T>(words.word<Word>(position, 1))) * kWordStep<T>, law.a);
  }

 private:
  /// So near to 1, minus the logarithm of a uniform is its distance from 1.
  static constexpr Word kCoarseWords = 1 << 9;

  TENSOR_INLINE static Time over(T variate, T weight) {
    constexpr Word kOne = Word{1} << kFractionBits<T>;
    constexpr int kLift = 64;
    const bool subnormal = weight < std::numeric_limits<T>::min();
    const auto bits = bit_cast<Word>(subnormal ? weight * two_to_the<T>(kLift) : weight);
    const T significand = bit_cast<T>((bits & (kOne - 1)) | bit_cast<Word>(T{1}));
    const Word exponent = (bits & ~(kOne - 1)) - (subnormal ? kLift * kOne : 0);
    const auto time = static_cast<Time>(bit_cast<Word>(moderate_quotient(variate, significand)) - exponent);
    return select(weight > 0, time, kNever<Time>);
  }
};

/// The fault of a row whose first `count` in the race include some that never finish. With no `order`, its times are
/// in order.
template <class Time>
TENSOR_INLINE Fault check_finishers(const Time* times, const int64_t* order, int64_t count) {
  const auto never = [&](int64_t rank) { return times[order == nullptr ? rank : order[rank]] == kNever<Time>; };
  return never(count - 1) ? Fault{FaultKind::kTooFewWeights, first_rank_where(count, never), count} : Fault();
}

using Distributions =
    TypeList<Uniform<Half>, Uniform<BFloat16>, Uniform<float>, Uniform<double>, Normal<float>, Normal<double>,
             NormalOfTensors<Half>, NormalOfTensors<BFloat16>, NormalOfTensors<float>, NormalOfTensors<double>,
             LogNormal<float>, LogNormal<double>, Exponential<float>, Exponential<double>, Cauchy<float>,
             Cauchy<double>, Geometric<float>, Geometric<double>, Bernoulli, BernoulliOfTensor<Half>,
             BernoulliOfTensor<BFloat16>, BernoulliOfTensor<float>, BernoulliOfTensor<double>, Integers<uint32_t>,
             Integers<uint64_t>, RaceTime<Half, float>, RaceTime<BFloat16, float>, RaceTime<float, float>,
             RaceTime<double, double>>;

/// The variates of the words at an even position and the next.
template <class Drawn, class Word>
TENSOR_INLINE auto variates_of(Word even, Word odd) {
  if constexpr (Drawn::kPaired) {
    return Drawn::variates(even, odd);
  } else {
    return Point<Word>{even, odd};
  }
}

/// Whether `value` gives the element. If not, `settle` does.
template <class Drawn, class Word, class Parameter>
TENSOR_INLINE bool is_ordinary(Word word, const Law<Parameter>& law) {
  bool ordinary = true;
  if constexpr (Drawn::kReadsTensors) ordinary &= Drawn::check(law).kind == FaultKind::kNone;
  if constexpr (Drawn::kRetries) ordinary &= Drawn::is_enough(word, law);
  return ordinary;
}

/// An element whose parameters are invalid is 0.
template <class Drawn, class Parameter, class Report>
TENSOR_INLINE typename Drawn::Value settle(const RandomWords& words, int64_t position, const Law<Parameter>& law,
                                           const Report& report) {
  Fault fault;
  if constexpr (Drawn::kReadsTensors) fault = Drawn::check(law);
  if constexpr (Drawn::kRetries) {
    if (fault.kind == FaultKind::kNone) return Drawn::retry(words, position, law);
  }
  report(fault);
  return 0;
}

}  // namespace tensor::math
