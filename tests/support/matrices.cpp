#include "tests/support/matrices.h"

#include <algorithm>
#include <cmath>

namespace tensor::test {
namespace {

Dense filled(int64_t rows, int64_t columns, const std::function<Real(int64_t, int64_t)>& element) {
  Dense result(rows, columns);
  for (int64_t i = 0; i < rows * columns; ++i) result.values[i] = element(i / columns, i % columns);
  return result;
}

Dense gaussian(int64_t rows, int64_t columns, Random& random) {
  std::normal_distribution<double> draw;
  return filled(rows, columns, [&](int64_t /*i*/, int64_t /*j*/) { return draw(random); });
}

/// Orthonormal rows, by Gram and Schmidt.
Dense random_basis(int64_t count, int64_t length, Random& random) {
  Dense basis = gaussian(count, length, random);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t k = 0; k <= i; ++k) {
      Real dot = 0;
      for (int64_t j = 0; j < length; ++j) dot += basis(i, j) * basis(k, j);
      for (int64_t j = 0; j < length; ++j)
        basis(i, j) = k < i ? basis(i, j) - dot * basis(k, j) : basis(i, j) / std::sqrt(dot);
    }
  }
  return basis;
}

/// `place` runs from 0 to 1.
Real singular_value(ScalarType dtype, Hardship hardship, Real place, Random& random) {
  const Real ordinary = std::uniform_real_distribution(0.5, 2.0)(random);
  const int extreme = dtype == kFloat ? 100 : 900;
  switch (hardship) {
    case Hardship::kIllConditioned:
      return std::pow(256 * ulp(dtype, 1), place);
    case Hardship::kRepeated:
      return place < 0.7 ? 1 : 2;
    case Hardship::kHuge:
      return std::ldexp(ordinary, extreme);
    case Hardship::kTiny:
      return std::ldexp(ordinary, -extreme);
    case Hardship::kLowRank:
      return place < 0.4 ? ordinary : 0;
    case Hardship::kZero:
      return 0;
    default:
      return ordinary;
  }
}

}  // namespace

Dense Dense::transposed() const {
  return filled(columns, rows, [&](int64_t i, int64_t j) { return (*this)(j, i); });
}

Dense Dense::lower(std::optional<Real> diagonal) const {
  return filled(rows, columns, [&](int64_t i, int64_t j) {
    return i < j ? 0 : i == j ? diagonal.value_or((*this)(i, j)) : (*this)(i, j);
  });
}

Dense Dense::corner(int64_t height, int64_t width) const { return filled(height, width, *this); }

Real Dense::norm() const {
  Real sum = 0;
  for (const Real value : values) sum += value * value;
  return std::sqrt(sum);
}

Dense operator*(const Dense& a, const Dense& b) {
  REQUIRE(a.columns == b.rows);
  return filled(a.rows, b.columns, [&](int64_t i, int64_t j) {
    Real sum = 0;
    for (int64_t k = 0; k < a.columns; ++k) sum += a(i, k) * b(k, j);
    return sum;
  });
}

Dense operator+(Dense a, const Dense& b) {
  REQUIRE((a.rows == b.rows && a.columns == b.columns));
  std::ranges::transform(a.values, b.values, a.values.begin(), std::plus());
  return a;
}

Dense operator-(Dense a, const Dense& b) {
  return std::move(a) + filled(b.rows, b.columns, [&](int64_t i, int64_t j) { return -b(i, j); });
}

Dense with_diagonal(const std::vector<Real>& values, int64_t rows, int64_t columns) {
  return filled(rows, columns, [&](int64_t i, int64_t j) { return i == j ? values[i] : 0; });
}

Dense identity(int64_t size) { return with_diagonal(std::vector<Real>(size, 1), size, size); }

Batch matrices_of(const Tensor& tensor) {
  const Array array = read(tensor);
  Batch batch(count_of({array.sizes.begin(), array.sizes.end() - 2}), Dense(tensor.size(-2), tensor.size(-1)));
  for (size_t i = 0; i < batch.size(); ++i)
    std::copy_n(array.values.begin() + i * batch[i].values.size(), batch[i].values.size(), batch[i].values.begin());
  return batch;
}

Dense random_matrix(ScalarType dtype, int64_t rows, int64_t columns, Hardship hardship, Symmetry symmetry,
                    Random& random) {
  const int64_t order = std::min(rows, columns);
  std::vector<Real> spectrum(order);
  for (int64_t i = 0; i < order; ++i) {
    spectrum[i] = singular_value(dtype, hardship, static_cast<Real>(i) / std::max<int64_t>(order - 1, 1), random);
    if (symmetry == Symmetry::kSymmetric && random() % 3 == 0) spectrum[i] = -spectrum[i];
  }
  const Dense right = random_basis(order, columns, random);
  const Dense left = symmetry == Symmetry::kNone ? random_basis(order, rows, random) : right;
  const Dense plain = left.transposed() * with_diagonal(spectrum, order, order) * right;
  const Dense result = filled(rows, columns, [&](int64_t i, int64_t j) -> Real {
    if (hardship == Hardship::kSparse) return random() % (order + 1) < 2 ? random_between(-1, 1, random) : 0;
    if (hardship == Hardship::kConstant) return round_to(dtype, spectrum[0]);
    if (hardship == Hardship::kBlocks) return i * i % 5 == j * j % 5 ? 1 : 0;
    // These reach the magnitudes whose squares underflow.
    const int depth = dtype == kFloat ? 72 : 534;
    const auto grade = static_cast<int>(hardship == Hardship::kGraded ? depth * i / rows + depth * j / columns
                                        : hardship == Hardship::kNearlyDiagonal && i != j ? depth
                                                                                          : 0);
    return round_to(dtype, std::ldexp(plain(i, j), -grade));
  });
  return symmetry == Symmetry::kNone ? result : result.lower() + result.lower(0).transposed();
}

Tensor Problem::place(Trial& trial, const std::function<Dense()>& make) const {
  Array array{dtype, batch, {}};
  for (int64_t i = 0; i < count_of(batch); ++i) {
    const Dense matrix = make();
    if (i == 0) array.sizes.insert(array.sizes.end(), {matrix.rows, matrix.columns});
    for (const Real value : matrix.values) array.values.push_back(round_to(dtype, value));
  }
  return trial.place(array);
}

Tensor Problem::place(Trial& trial, int hardships, Symmetry symmetry) const {
  uint64_t turn = trial.random() % hardships;
  return place(trial, [&] {
    return random_matrix(dtype, rows, columns, static_cast<Hardship>(turn++ % hardships), symmetry, trial.random);
  });
}

void Problem::check_negligible(const Dense& error, Real norm) const {
  // LAPACK's own tests allow 30 times the size. Subnormal numbers round by their own gap.
  const auto size = static_cast<Real>(std::max(rows, columns));
  REQUIRE(error.norm() <= 2 * (size + 3) * (ulp(dtype, 1) * norm + ulp(dtype, 0)));
}

void Problem::check_orthonormal(const Dense& vectors) const {
  check_negligible(vectors.transposed() * vectors - identity(vectors.columns), vectors.norm());
}

void for_each_problem(Trial& trial, bool square, const std::function<void(const Problem&)>& body) {
  std::vector<std::pair<int64_t, int64_t>> shapes;
  for (const int64_t side : {1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130})
    shapes.emplace_back(side, side);
  for (const auto& [rows, columns] :
       {std::pair(4, 1), {4, 3}, {8, 3}, {9, 2}, {20, 7}, {70, 33}, {150, 3}, {100, 66}}) {
    if (!square) shapes.insert(shapes.end(), {{rows, columns}, {columns, rows}});
  }
  const bool sampled = rounds(10) < 10;
  for (const auto& [rows, columns] : shapes) {
    const int64_t side = std::max(rows, columns);
    const Sizes several = side <= 9 ? Sizes{37} : side <= 33 || side == 65 ? Sizes{3, 4} : Sizes{3};
    for (const Problem& problem : {Problem{kFloat, {}, rows, columns}, Problem{kFloat, several, rows, columns},
                                   Problem{kDouble, {1}, rows, columns}, Problem{kDouble, several, rows, columns}}) {
      if (sampled && (side > 20 || trial.random() % 3 != 0)) continue;
      CAPTURE(problem.dtype, problem.batch, problem.rows, problem.columns);
      body(problem);
    }
  }
}

void check_out_forms(Trial& trial, const Tensors& results, const std::function<void(Tensors&)>& out) {
  std::vector<Placed> placed;
  Tensors holed;
  Tensors resized;
  for (const Tensor& result : results) {
    const Sizes sizes = result.sizes().vec();
    holed.push_back(placed.emplace_back(poisoned(result.dtype(), sizes), trial.geometry(sizes), trial.device).tensor());
    resized.push_back(result.new_empty({0}));
  }
  out(holed);
  out(resized);
  for (size_t i = 0; i < results.size(); ++i) {
    check_array(placed[i].read_checking_holes(), read(results[i]));
    trial.check(exactly(read(results[i])), [&] { return resized[i]; });
  }
}

}  // namespace tensor::test
