// Classifies rows by the nearest class centroid, or by a vote of the K nearest rows.
//
//   classify [--device cpu|cuda] [--neighbours K] [FEATURES.npy LABELS.npy [TRAINING_ROWS]]
//
// The first TRAINING_ROWS rows, 1000 by default, are the known ones and the others are classified.
// Without files it makes its own data.

#include <tensor/tensor.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using tensor::Tensor;

struct Data {
  Tensor features;  // One row for each sample.
  Tensor labels;    // Each sample's class, counted from 0.

  Data rows(int64_t first, int64_t end) const { return {features.slice(0, first, end), labels.slice(0, first, end)}; }
};

/// Ten noisy clusters.
Data make_data() {
  constexpr int64_t kSamples = 20000;
  constexpr int64_t kFeatures = 64;
  constexpr int64_t kClasses = 10;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  const auto noise = [&](int64_t rows) {
    std::vector<float> values(rows * kFeatures);
    for (float& value : values) value = normal(random);
    return tensor::tensor(values).view({rows, kFeatures});
  };
  const Tensor centres = noise(kClasses).repeat({kSamples / kClasses, 1});
  return {centres + 2 * noise(kSamples), tensor::arange(kSamples) % kClasses};
}

Data load_data(const std::string& features_path, const std::string& labels_path) {
  Data data{tensor::load_npy(features_path), tensor::load_npy(labels_path)};
  if (data.features.dim() != 2 || data.labels.dim() != 1 || data.features.size(0) != data.labels.size(0)) {
    throw std::invalid_argument("the features must be a matrix, and the labels a vector with one entry for each row");
  }
  if (data.labels.is_floating_point() || (data.labels < 0).any().item<bool>()) {
    throw std::invalid_argument("the labels must be integers from 0 up");
  }
  return data;
}

/// From each of `rows` to each of `points`.
Tensor squared_distances(const Tensor& rows, const Tensor& points) {
  // The differences of a few rows at a time take little memory.
  constexpr int64_t kDifferences = 1 << 24;
  std::vector<Tensor> parts = rows.split(kDifferences / std::max<int64_t>(points.numel(), 1) + 1);
  for (Tensor& part : parts) part = (part.unsqueeze(1) - points).square_().sum(2);
  return tensor::cat(parts);
}

Tensor guess_by_vote(const Data& training, const Tensor& rows, int64_t neighbours) {
  const Tensor nearest = std::get<1>(squared_distances(rows, training.features).topk(neighbours, 1, /*largest=*/false));
  return std::get<0>(training.labels.expand({rows.size(0), -1}).gather(1, nearest).mode(1));
}

Tensor guess_by_centroid(const Data& training, const Tensor& rows) {
  const Tensor classes = tensor::arange(training.labels.max().item<int64_t>() + 1, training.labels.options());
  const Tensor membership = (classes.unsqueeze(1) == training.labels).to(tensor::kFloat);
  const Tensor counts = membership.sum(1);
  const Tensor centroids = membership.mm(training.features) / counts.unsqueeze(1);
  return squared_distances(rows, centroids).masked_fill(counts == 0, INFINITY).argmin(1);
}

int64_t parse_count(const std::string& text, int64_t most, const std::string& what) {
  int64_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most) {
    throw std::invalid_argument("the number of " + what + " must be from 1 to " + std::to_string(most) + ", not " +
                                text);
  }
  return count;
}

void run(std::vector<std::string> arguments) {
  tensor::Device device = tensor::cuda::is_available() ? tensor::kCUDA : tensor::kCPU;
  std::optional<std::string> vote;
  while (arguments.size() >= 2 && (arguments[0] == "--device" || arguments[0] == "--neighbours")) {
    if (arguments[0] == "--device") {
      device = arguments[1];
    } else {
      vote = arguments[1];
    }
    arguments.erase(arguments.begin(), arguments.begin() + 2);
  }
  if (arguments.size() == 1 || arguments.size() > 3) {
    throw std::invalid_argument(
        "usage: classify [--device cpu|cuda] [--neighbours K] [FEATURES.npy LABELS.npy [TRAINING_ROWS]]");
  }
  const Data given = arguments.empty() ? make_data() : load_data(arguments[0], arguments[1]);
  const Data data{given.features.to(device, tensor::kFloat), given.labels.to(device, tensor::kLong)};
  const int64_t rows = data.labels.size(0);
  const int64_t split = parse_count(arguments.size() == 3 ? arguments[2] : "1000", rows - 1, "training rows");
  const int64_t neighbours = vote ? parse_count(*vote, split, "neighbours") : 0;
  const Data training = data.rows(0, split);
  const Data test = data.rows(split, rows);
  const auto count_correct = [&] {
    const Tensor guesses =
        vote ? guess_by_vote(training, test.features, neighbours) : guess_by_centroid(training, test.features);
    return (guesses == test.labels).sum().item<int64_t>();
  };

  // The first run loads cuBLAS and fills the allocator's cache, so the second is the one to time.
  count_correct();
  const auto start = std::chrono::steady_clock::now();
  const int64_t correct = count_correct();
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

  std::cout << std::fixed << std::setprecision(2) << (vote ? "vote of the " + *vote + " nearest" : "nearest centroid")
            << " on " << data.features.device() << ": " << correct << " of " << rows - split << " correct ("
            << 100.0 * static_cast<double>(correct) / static_cast<double>(rows - split) << "%) in " << elapsed.count()
            << " ms\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "classify: " << error.what() << '\n';
    return 1;
  }
}
