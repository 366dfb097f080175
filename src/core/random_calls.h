#pragma once

#include "kernels/math/distributions.h"
#include "kernels/math/permutation.h"
#include "kernels/math/tokens.h"
#include "kernels/math/weights.h"
#include "src/core/loop.h"

namespace tensor {

/// Fills a tensor from a distribution. The loop's dimensions are in logical order, the last one first.
struct DrawCall {
  /// The loop's operands. The first has no address, and its offsets are logical positions. The last two are any tensors
  /// that stand in for the law's `a` and `b`.
  static constexpr int kPosition = 0;
  static constexpr int kOutput = 1;
  static constexpr int kFirstTensor = 2;

  /// Its place in math::Distributions.
  int distribution;
  math::Law<math::Number> law;
  math::RandomSource source;
  Loop loop;
};

/// Fills a dense vector with a permutation.
struct ShuffleCall {
  math::Shuffle shuffle;
  math::RandomSource source;
  char* output;
  ScalarType dtype;
};

/// Draws from rows of weights. With replacement, the draws of a row with a fault are 0.
struct ChoiceCall {
  math::WeightedRows rows;
  ScalarType dtype;
  math::RandomSource source;
};

/// Dense rows of the times of a race, and of the positions of the first `count` in it. On a GPU the times may be in
/// order instead, with no positions.
struct RaceResults {
  const char* times;
  ScalarType dtype;
  int64_t rows;
  int64_t length;
  const int64_t* order;
  int64_t count;
};

/// Draws from logits that are not float64. The token of a row with a fault is 0.
struct TokenCall {
  math::TokenRows rows;
  ScalarType dtype;
};

}  // namespace tensor
