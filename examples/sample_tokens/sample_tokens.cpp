// Decodes a batch of requests, each with its own settings and seed, from a toy model with random weights. No step
// waits for the GPU, so a graph can replay one. A request gets the same tokens either way, on any device, in any batch.
//   sample_tokens [cpu|cuda]

#include <tensor/tensor.h>

#include <chrono>
#include <iostream>

namespace {

using tensor::Tensor;

constexpr int64_t kVocabulary = 32000;
constexpr int64_t kWidth = 64;
constexpr int64_t kSteps = 50;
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

/// A row of each for each token.
struct Model {
  Tensor embeddings;
  Tensor head;
};

/// All that changes from step to step is in tensors, which a graph reads afresh at each replay.
struct Decoder {
  Decoder(const Model& weights, const Requests& batch)
      : model(weights),
        requests(batch),
        token(tensor::zeros_like(batch.seed)),
        position(tensor::zeros_like(batch.seed)),
        history(batch.seed.new_zeros({batch.seed.size(0), kSteps})) {}

  void step() {
    const Tensor logits = tensor::linear(tensor::embedding(model.embeddings, token), model.head);
    const Tensor repeats = logits.gather(1, history);
    logits.scatter_(1, history, tensor::where(repeats > 0, repeats / kRepetitionPenalty, repeats * kRepetitionPenalty));
    tensor::sample_logits_out(token, logits, requests.temperature, requests.top_k, requests.top_p, requests.seed,
                              position);
    history.scatter_(1, position.unsqueeze(1), token.unsqueeze(1));
    position.add_(1);
  }

  /// Decodes twice, and reports the time of the second, when the kernels are loaded.
  Tensor decode(const char* how, const std::function<void()>& next) {
    std::chrono::duration<double, std::micro> elapsed{};
    Tensor tokens;
    for (int round = 0; round < 2; ++round) {
      for (const Tensor& state : {token, position, history}) state.zero_();
      const auto start = std::chrono::steady_clock::now();
      for (int64_t i = 0; i < kSteps; ++i) next();
      tokens = history.cpu().clone();
      elapsed = std::chrono::steady_clock::now() - start;
    }
    tensor::print("{}: {} us a step\n", how, static_cast<int64_t>(elapsed.count() / kSteps));
    return tokens;
  }

  Model model;
  Requests requests;
  Tensor token;
  Tensor position;
  Tensor history;
};

void run(tensor::Device device) {
  // With small multiples of a quarter, the products are exact in whatever order they are summed.
  const tensor::Generator generator(1);
  const auto weights = [&] { return tensor::randint(-4, 5, {kVocabulary, kWidth}, generator, device) / 4; };
  const Model model{weights(), weights()};
  // Greedy; top-k; top-p; and both.
  const Requests requests{
      tensor::tensor({0.0F, 0.8F, 1.0F, 0.7F}).to(device), tensor::tensor({0, 50, 0, 40}).to(device),
      tensor::tensor({1.0F, 1.0F, 0.9F, 0.95F}).to(device), tensor::tensor<int64_t>({11, 22, 33, 44}).to(device)};

  Decoder one(model, requests.rows(2, 3));
  Decoder all(model, requests);
  const Tensor alone = one.decode("one request", [&] { one.step(); });
  const Tensor tokens = all.decode("four requests", [&] { all.step(); });
  if (!tensor::equal(alone[0], tokens[2])) throw std::runtime_error("a request's tokens depend on its batch");
  if (device.is_cuda()) {
    const tensor::cuda::Graph graph([&] { all.step(); }, device);
    const Tensor replayed = all.decode("four requests, as a graph", [&] { graph.replay(); });
    if (!tensor::equal(replayed, tokens)) throw std::runtime_error("the graph gave other tokens");
  }
  tensor::print("{}\n", tokens.slice(1, 0, 10));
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
