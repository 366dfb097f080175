// Classifies rows by the nearest class centroid.
//
//   classify [--device cpu|cuda] [FEATURES.npy LABELS.npy [TRAINING_ROWS]]
//
// The first TRAINING_ROWS rows, 1000 by default, give the centroids and the others are classified.
// Without files it makes its own data.

#include <tensor/tensor.h>

#include <charconv>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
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

int64_t count_correct(const Data& training, const Data& test) {
  const Tensor classes = tensor::arange(training.labels.max().item<int64_t>() + 1, training.labels.options());
  const Tensor membership = (classes.unsqueeze(1) == training.labels).to(tensor::kFloat);
  const Tensor counts = membership.sum(1);
  const Tensor centroids = membership.mm(training.features) / counts.unsqueeze(1);

  const Tensor distances = (test.features.unsqueeze(1) - centroids).square().sum(2);
  const Tensor guesses = distances.masked_fill(counts == 0, INFINITY).argmin(1);
  return (guesses == test.labels).sum().item<int64_t>();
}

int64_t parse_training_rows(const std::string& text, int64_t rows) {
  int64_t count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count >= rows) {
    throw std::invalid_argument("cannot train on " + text + " of " + std::to_string(rows) +
                                " rows and test on the rest");
  }
  return count;
}

void run(std::vector<std::string> arguments) {
  tensor::Device device = tensor::cuda::is_available() ? tensor::kCUDA : tensor::kCPU;
  if (arguments.size() >= 2 && arguments[0] == "--device") {
    device = arguments[1];
    arguments.erase(arguments.begin(), arguments.begin() + 2);
  }
  if (arguments.size() == 1 || arguments.size() > 3) {
    throw std::invalid_argument("usage: classify [--device cpu|cuda] [FEATURES.npy LABELS.npy [TRAINING_ROWS]]");
  }
  const Data given = arguments.empty() ? make_data() : load_data(arguments[0], arguments[1]);
  const Data data{given.features.to(device, tensor::kFloat), given.labels.to(device, tensor::kLong)};
  const int64_t rows = data.labels.size(0);
  const int64_t split = parse_training_rows(arguments.size() == 3 ? arguments[2] : "1000", rows);

  // The first run loads cuBLAS and fills the allocator's cache, so the second is the one to time.
  count_correct(data.rows(0, split), data.rows(split, rows));
  const auto start = std::chrono::steady_clock::now();
  const int64_t correct = count_correct(data.rows(0, split), data.rows(split, rows));
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

  std::cout << std::fixed << std::setprecision(2) << "nearest centroid on " << data.features.device() << ": " << correct
            << " of " << rows - split << " correct ("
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
