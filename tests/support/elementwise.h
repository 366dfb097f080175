#pragma once

// The harness of elementwise operations: it crosses a short spec with dtypes, layouts and call forms, and checks each
// result against a plain loop in extended precision, and on a GPU against the CPU's as well.

#include <functional>

#include "tests/support/devices.h"
#include "tests/support/layouts.h"

namespace tensor::test {

using Inputs = std::vector<Tensor>;

/// The ways to call an operation. Those that it lacks stay empty.
struct Forms {
  std::function<Tensor(Inputs&)> fresh;
  std::function<void(Tensor&, Inputs&)> out = {};
  std::function<void(Inputs&)> in_place = {};
};

/// All three forms of `name`, with arguments written in terms of the inputs `x`.
#define FORMS(name, ...)                                                                                       \
  Forms {                                                                                                      \
    [](Inputs& x) { return name(__VA_ARGS__); }, [](Tensor& out, Inputs& x) { name##_out(out, __VA_ARGS__); }, \
        [](Inputs& x) { name##_(__VA_ARGS__); }                                                                \
  }
#define FRESH_AND_OUT(name, ...)                                                                              \
  Forms {                                                                                                     \
    [](Inputs& x) { return name(__VA_ARGS__); }, [](Tensor& out, Inputs& x) { name##_out(out, __VA_ARGS__); } \
  }
#define FRESH(name, ...)                        \
  Forms {                                       \
    [](Inputs& x) { return name(__VA_ARGS__); } \
  }

/// One element of each input, and their dtype.
template <class T>
struct Arguments {
  T a;
  T b;
  T c;
  ScalarType dtype;
};

/// A reference formula, in terms of `a`, `b`, `c` and `dtype`.
#define FORMULA(...)                                          \
  [](auto arguments) -> decltype(arguments.a) {               \
    [[maybe_unused]] const auto [a, b, c, dtype] = arguments; \
    return __VA_ARGS__;                                       \
  }

enum class Gives : uint8_t { kSame, kFloatResult, kTruth };

struct ElementwiseSpec {
  Forms forms;
  int inputs = 1;
  /// Every other dtype has to be refused.
  Dtypes dtypes = kAllDtypes;
  Gives gives = Gives::kSame;
  std::function<Real(Arguments<Real>)> real = {};
  /// For results that are integers, which it need not wrap. Without it they come from `real`.
  std::function<Wide(Arguments<Wide>)> integer = {};
  /// The error allowed before the final rounding, in ulps of the type computed in. Up to 1 the devices must agree
  /// bit for bit.
  double ulps = 0;
  /// For a formula that can cancel or underflow: the magnitude whose ulps count, if it is above the result's.
  std::function<Real(Arguments<Real>)> scale = {};
  Draw draw = {};
  /// The last input is an integer divisor, and so is never 0.
  bool divides = false;
  /// This input is bool whatever the dtype.
  int mask = -1;
};

void check_elementwise(Device device, const ElementwiseSpec& spec);

}  // namespace tensor::test
