#include "tests/support/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tensor::test {

std::vector<double> doubles_of(const Tensor& tensor) { return tensor.to(kDouble).to_vector<double>(); }

double chi_square_score(const std::vector<double>& counts, const std::vector<double>& weights) {
  constexpr double kLeastExpected = 20;
  const double scale = std::reduce(counts.begin(), counts.end()) / std::reduce(weights.begin(), weights.end());
  std::vector<std::pair<double, double>> cells(1);
  for (size_t i = 0; i < counts.size(); ++i) {
    if (weights[i] == 0 && counts[i] > 0) return INFINITY;
    if (cells.back().second >= kLeastExpected) cells.emplace_back();
    cells.back().first += counts[i];
    cells.back().second += weights[i] * scale;
  }
  if (cells.size() > 1 && cells.back().second < kLeastExpected) {
    cells.front().first += cells.back().first;
    cells.front().second += cells.back().second;
    cells.pop_back();
  }
  if (cells.size() == 1) return 0;
  double statistic = 0;
  for (const auto& [count, expected] : cells) statistic += (count - expected) * (count - expected) / expected;
  const auto freedom = static_cast<double>(cells.size() - 1);
  const double variance = 2 / (9 * freedom);
  return std::abs(std::cbrt(statistic / freedom) - (1 - variance)) / std::sqrt(variance);
}

double category_score(const Tensor& draws, const std::vector<double>& weights) {
  std::vector<double> counts(weights.size());
  for (const double draw : doubles_of(draws)) counts.at(static_cast<size_t>(draw)) += 1;
  return chi_square_score(counts, weights);
}

double fit_score(const Tensor& values, const std::vector<double>& edges, const std::function<double(double)>& below) {
  std::vector<double> counts(edges.size() + 1);
  for (const double value : doubles_of(values)) {
    if (!std::isfinite(value)) return INFINITY;
    counts[std::ranges::lower_bound(edges, value) - edges.begin()] += 1;
  }
  std::vector<double> chances(counts.size(), 1);
  std::ranges::transform(edges, chances.begin(), below);
  std::adjacent_difference(chances.begin(), chances.end(), chances.begin());
  return chi_square_score(counts, chances);
}

double binomial_score(double successes, double trials, double p) {
  return std::abs(successes - trials * p) / std::sqrt(trials * p * (1 - p));
}

}  // namespace tensor::test
