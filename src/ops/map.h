#pragma once

// The front end of every elementwise operation: devices, promotion, broadcasting and overlap.

#include "src/ops/output.h"

namespace tensor {

struct Map {
  const char* op;
  const math::FunctionInfo& function;
  ArrayRef<Operand> inputs;
  ArrayRef<Scalar> parameters = {};
  /// The dtype to compute in, instead of the one that the inputs promote to.
  std::optional<ScalarType> dtype = {};
  /// The result's dtype, instead of the one computed in.
  std::optional<ScalarType> result = {};
  /// Whether a new result is contiguous, instead of in the inputs' order.
  bool contiguous = false;
};

Tensor run(const Map& map, Destination destination);

template <class Function>
Tensor map(Destination destination, ArrayRef<Operand> inputs, ArrayRef<Scalar> parameters = {}) {
  return run({Function::kRule.name, math::kFunction<Function>, inputs, parameters}, destination);
}

/// The dtype in which operands combine.
ScalarType promote(const char* op, ArrayRef<Operand> operands);

/// Throws unless `factor`, such as an alpha, can scale values of `dtype` without changing their dtype.
void check_factor(const char* op, const Scalar& factor, ScalarType dtype);

}  // namespace tensor
