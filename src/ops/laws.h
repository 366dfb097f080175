#pragma once

// From an operation's parameters to the distribution that a back end runs for a dtype. Each checks its parameters.

#include "src/ops/generator.h"
#include "src/ops/output.h"

namespace tensor {

struct ChosenLaw {
  int distribution;
  math::Law<math::Number> law = {};
  /// Those that stand in for the law's `a` and `b`.
  const TensorImpl* tensors[2] = {};
};

ChosenLaw uniform_law(const char* op, ScalarType dtype, double from, double to);
ChosenLaw normal_law(const char* op, ScalarType dtype, const Operand& mean, const Operand& deviation);
ChosenLaw log_normal_law(const char* op, ScalarType dtype, double mean, double deviation);
ChosenLaw exponential_law(const char* op, ScalarType dtype, double rate);
ChosenLaw cauchy_law(const char* op, ScalarType dtype, double median, double sigma);
ChosenLaw geometric_law(const char* op, ScalarType dtype, double p);
ChosenLaw bernoulli_law(const char* op, ScalarType dtype, const Operand& p);
ChosenLaw integer_law(const char* op, ScalarType dtype, int64_t from, std::optional<int64_t> to);
/// Its values are int32 or int64.
ChosenLaw race_law(const TensorImpl& weights, ScalarType dtype);

/// A dtype holds every integer from 0 to this.
int64_t last_exact_integer(ScalarType dtype);

/// Fills `output`, which may be empty, and which the law's tensors broadcast to.
void draw(const Site& site, const ChosenLaw& chosen, const math::RandomSource& source, const View& output);

}  // namespace tensor
