#pragma once

// A vector register of floats or doubles, with the operators and functions that formulas are written in.

#include <cmath>
#include <cstring>

#include "kernels/math/elementary.h"

#if defined(__AVX512F__)
#define TENSOR_FLOAT_LANES 16
#define TENSOR_DOUBLE_LANES 8
#elif defined(__AVX2__)
#define TENSOR_FLOAT_LANES 8
#define TENSOR_DOUBLE_LANES 4
#else
#define TENSOR_FLOAT_LANES 4
#define TENSOR_DOUBLE_LANES 2
#endif

namespace tensor::cpu::TENSOR_INSTRUCTION_SET {

template <class T>
struct Lanes {
  static constexpr int kCount = TENSOR_FLOAT_LANES * sizeof(float) / sizeof(T);
  typedef T Vector __attribute__((vector_size(kCount * sizeof(T))));
  /// All ones in the lanes where a comparison holds. `&&`, `||` and `!` work lane by lane.
  using Mask = decltype(Vector{} < Vector{});

  Lanes(Vector lanes) : vector(lanes) {}
  template <class Value>
    requires std::is_arithmetic_v<Value>
  explicit Lanes(Value value) : vector(static_cast<T>(value) - Vector{}) {}

  /// Lanes past `count` are 0.
  TENSOR_INLINE static Lanes load(const T* values, int64_t count) {
    Vector lanes{};
    std::memcpy(&lanes, values, count * sizeof(T));
    return lanes;
  }
  TENSOR_INLINE void store(T* values, int64_t count) const { std::memcpy(values, &vector, count * sizeof(T)); }

  /// Calls `step(first, lanes)` on whole vectors of `count` elements, and then on the rest.
  template <class Step>
  TENSOR_INLINE static void for_each_vector(int64_t count, const Step& step) {
    int64_t first = 0;
    for (; first + kCount <= count; first += kCount) step(first, kCount);
    if (first < count) step(first, count - first);
  }

  /// A scalar function applied to each lane. Compilers turn the simple ones into one instruction.
  template <class Function, class... Others>
  TENSOR_INLINE Lanes each(const Function& function, Others... others) const {
    Vector result;
#pragma omp simd
    for (int lane = 0; lane < kCount; ++lane) result[lane] = function(vector[lane], others.vector[lane]...);
    return result;
  }

  TENSOR_INLINE static bool any(Mask mask) {
    auto bits = mask[0];
    for (int lane = 1; lane < kCount; ++lane) bits |= mask[lane];
    return bits != 0;
  }

  friend Lanes operator-(Lanes a) { return -a.vector; }
  friend Lanes operator+(Lanes a, Lanes b) { return a.vector + b.vector; }
  friend Lanes operator-(Lanes a, Lanes b) { return a.vector - b.vector; }
  friend Lanes operator*(Lanes a, Lanes b) { return a.vector * b.vector; }
  friend Lanes operator/(Lanes a, Lanes b) { return a.vector / b.vector; }
  friend Mask operator==(Lanes a, Lanes b) { return a.vector == b.vector; }
  friend Mask operator<(Lanes a, Lanes b) { return a.vector < b.vector; }
  friend Mask operator>(Lanes a, Lanes b) { return a.vector > b.vector; }
  friend Lanes select(Mask condition, Lanes a, Lanes b) { return condition ? a.vector : b.vector; }

  friend Lanes fabs(Lanes x) {
    return x.each([](T a) { return std::fabs(a); });
  }
  friend Lanes floor(Lanes x) {
    return x.each([](T a) { return std::floor(a); });
  }
  friend Lanes rint(Lanes x) {
    return x.each([](T a) { return std::rint(a); });
  }
  friend Lanes trunc(Lanes x) {
    return x.each([](T a) { return std::trunc(a); });
  }
  friend Lanes sqrt(Lanes x) {
    return x.each([](T a) { return std::sqrt(a); });
  }
  friend Lanes copysign(Lanes x, Lanes y) {
    return x.each([](T a, T b) { return std::copysign(a, b); }, y);
  }
  friend Lanes fma(Lanes x, Lanes y, Lanes z) {
    return x.each([](T a, T b, T c) { return std::fma(a, b, c); }, y, z);
  }
  /// Rounded once where an instruction does that, and otherwise twice.
  friend Lanes multiply_add(Lanes x, Lanes y, Lanes z) {
#ifdef __FP_FAST_FMA
    return fma(x, y, z);
#else
    return x * y + z;
#endif
  }

  Vector vector;
};

}  // namespace tensor::cpu::TENSOR_INSTRUCTION_SET
