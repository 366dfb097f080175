#pragma once

// Goodness of fit. Each statistic comes as a standard normal score, and the seeds are fixed.

#include <functional>

#include "tests/support/reference.h"

namespace tensor::test {

/// A sound generator is beyond this about once in 150,000 checks.
inline constexpr double kMostScore = 4.5;

std::vector<double> doubles_of(const Tensor& tensor);

/// Pearson's statistic of counts against weights, by the cube root of Wilson and Hilferty. Rare cells are pooled, and a
/// count in one without weight scores infinity.
double chi_square_score(const std::vector<double>& counts, const std::vector<double>& weights);

/// The same for draws from 0 to below `weights.size()`.
double category_score(const Tensor& draws, const std::vector<double>& weights);

/// The same for values in the cells between ascending edges, where `below(edge)` is the chance of being at most that.
double fit_score(const Tensor& values, const std::vector<double>& edges, const std::function<double(double)>& below);

/// How far a number of successes is from its mean.
double binomial_score(double successes, double trials, double p);

}  // namespace tensor::test
