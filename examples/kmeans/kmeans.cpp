// Clusters rows with Lloyd's algorithm. Each rank takes a share of the rows, and any number of ranks gives the same
// answer.
//
//   mpirun -n 4 kmeans [cpu|cuda [ROWS.npy]]
//
// Without a file it makes its own data.

#include <tensor/distributed.h>

#include <iomanip>
#include <iostream>
#include <stdexcept>

namespace {

using tensor::Tensor;
using tensor::distributed::Group;

constexpr int64_t kClusters = 10;
constexpr int kMostRounds = 100;

/// Overlapping clouds. A seed gives the same values on every rank.
Tensor make_rows() {
  constexpr int64_t kRows = 20011;
  constexpr int64_t kFeatures = 16;
  const tensor::Generator generator(1);
  const Tensor centres = tensor::randn({kClusters, kFeatures}, generator);
  const Tensor chosen = tensor::randint(kClusters, {kRows}, generator);
  return centres.index_select(0, chosen) + tensor::randn({kRows, kFeatures}, generator);
}

struct Clustering {
  Tensor centres;
  Tensor counts;
  double inertia = 0;
  int rounds = 0;
};

Clustering cluster(const Group& group, const Tensor& rows, const Tensor& first_centres) {
  const auto squared_distances =
      tensor::fuse([](const auto& a, const auto& b) { return (a.unsqueeze(1) - b).square().sum(2); });
  // Sums of float32 rows are as good as exact in float64, so the order in which the ranks add theirs does not show.
  const Tensor wide_rows = rows.to(tensor::kDouble);
  Clustering found{first_centres, {}};
  Tensor labels = rows.new_full({rows.size(0)}, -1, tensor::kLong);
  for (bool settled = false; !settled && found.rounds < kMostRounds; ++found.rounds) {
    const auto [distances, nearest] = squared_distances(rows, found.centres).min(1);
    const Tensor sums = wide_rows.new_zeros(found.centres.sizes()).index_add_(0, nearest, wide_rows);
    const Tensor moved = (nearest != labels).sum();
    const Tensor inertia = distances.sum(tensor::kDouble);
    found.counts = nearest.bincount({}, kClusters);
    for (const Tensor& total : {sums, moved, inertia, found.counts}) group.all_reduce(total);

    const Tensor counts = found.counts.unsqueeze(1);
    found.centres = tensor::where(counts > 0, (sums / counts).to(tensor::kFloat), found.centres);
    found.inertia = inertia.item<double>();
    labels = nearest;
    settled = moved.item<int64_t>() == 0;
  }
  return found;
}

void run(int argc, char** argv) {
  if (argc > 3) throw std::invalid_argument("usage: kmeans [cpu|cuda [ROWS.npy]]");
  const Group group(argc > 1 ? tensor::Device(argv[1]) : tensor::kCPU);
  const Tensor all = argc > 2 ? tensor::load_npy(argv[2]) : make_rows();
  if (all.dim() != 2 || all.size(0) < kClusters)
    throw std::invalid_argument("the rows must be a matrix of at least ten");
  const auto share = [&](int64_t first, int64_t end) {
    return all.slice(0, first, end).to(group.device(), tensor::kFloat);
  };
  const auto boundary = [&](int rank) { return all.size(0) * rank / group.size(); };

  const Clustering found =
      cluster(group, share(boundary(group.rank()), boundary(group.rank() + 1)), share(0, kClusters));
  if (group.rank() != 0) return;
  std::cout << "after " << found.rounds << " rounds, an inertia of " << std::setprecision(9) << found.inertia
            << " in clusters of " << tensor::IntArrayRef(found.counts.to_vector<int64_t>()) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argc, argv);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "kmeans: " << error.what() << '\n';
    return 1;
  }
}
