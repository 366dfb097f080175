// Decodes a batch of requests, each with its own settings and seed, from a toy model with random weights. No step
// waits for the GPU, and a request gets the same tokens on any device and in any batch.
//   sample_tokens [cpu|cuda]

#include <tensor/tensor.h>

#include <chrono>
#include <iostream>

namespace {

using tensor::Tensor;

constexpr int64_t kVocabulary = 32000;
constexpr int64_t kStates = 256;
constexpr int64_t kSteps = 12;
constexpr double kRepetitionPenalty = 1.3;

/// One element for each request.
struct Requests {
  Requests rows(int64_t first, int64_t end) const {
    const auto part = [&](const Tensor& all) { return all.slice(0, first, end); };
    return {part(temperature), part(top_k), part(top_p), part(seed)};
  }

  Tensor temperature;
  Tensor top_k;
  Tensor top_p;
  Tensor seed;
};

/// `model` has a row of logits for each state, and the state is the last token's remainder.
Tensor decode(const Tensor& model, const Requests& requests) {
  const int64_t batch = requests.seed.size(0);
  const Tensor history = tensor::zeros({batch, kSteps + 1}, requests.seed.options());
  for (int64_t step = 0; step < kSteps; ++step) {
    const Tensor logits = model.index_select(0, history.select(1, step) % kStates);
    const Tensor seen = history.slice(1, 0, step + 1);
    const Tensor repeats = logits.gather(1, seen);
    logits.scatter_(1, seen, tensor::where(repeats > 0, repeats / kRepetitionPenalty, repeats * kRepetitionPenalty));
    Tensor next = history.select(1, step + 1);
    tensor::sample_logits_out(next, logits, requests.temperature, requests.top_k, requests.top_p, requests.seed, step);
  }
  return history.slice(1, 1);
}

void run(tensor::Device device) {
  const Tensor model = tensor::normal(0, 3, {kStates, kVocabulary}, tensor::Generator(1), device);
  // Greedy; top-k; top-p; and both.
  const Requests requests{
      tensor::tensor({0.0F, 0.8F, 1.0F, 0.7F}).to(device), tensor::tensor({0, 50, 0, 40}).to(device),
      tensor::tensor({1.0F, 1.0F, 0.9F, 0.95F}).to(device), tensor::tensor<int64_t>({11, 22, 33, 44}).to(device)};

  const Tensor alone = decode(model, requests.rows(2, 3)).cpu();
  const auto start = std::chrono::steady_clock::now();
  const Tensor tokens = decode(model, requests).cpu();
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;

  if (!tensor::equal(alone[0], tokens[2])) throw std::runtime_error("a request's tokens depend on its batch");
  std::cout << tokens << '\n'
            << static_cast<int64_t>(elapsed.count() / kSteps) << " us a step on " << model.device() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(tensor::Device(argc > 1 ? argv[1] : tensor::cuda::is_available() ? "cuda" : "cpu"));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "sample_tokens: " << error.what() << '\n';
    return 1;
  }
}
