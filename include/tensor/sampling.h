#pragma once

#include "tensor/generator.h"
#include "tensor/operand.h"

// Draws of int64 positions along the last dimension. None of them waits for a GPU: an invalid row is a fault.
namespace tensor {

/// `count` draws from a vector of float weights, or from each row of a matrix. Weights are finite and not negative, and
/// a row needs a positive one; without replacement, one for each draw.
TENSOR_API Tensor multinomial(const Tensor& self, int64_t count, bool replacement = false,
                              const OptionalGenerator& generator = {});
TENSOR_API Tensor& multinomial_out(Tensor& out, const Tensor& self, int64_t count, bool replacement = false,
                                   const OptionalGenerator& generator = {});

/// One token from each row of float logits; the result has the other dimensions. It keeps the `top_k` greatest logits
/// (0 keeps all), takes their softmax at `temperature` (0 is greedy), keeps the fewest of those whose probability
/// reaches `top_p`, and draws among them. Of equal logits the earlier counts as greater, and minus infinity bans a
/// token. Each setting is a number, or a tensor that broadcasts to the result.
TENSOR_API Tensor sample_logits(const Tensor& logits, const Operand& temperature = 1, const Operand& top_k = 0,
                                const Operand& top_p = 1, const OptionalGenerator& generator = {});
TENSOR_API Tensor& sample_logits_out(Tensor& out, const Tensor& logits, const Operand& temperature = 1,
                                     const Operand& top_k = 0, const Operand& top_p = 1,
                                     const OptionalGenerator& generator = {});

/// The same from an integer seed and step for each row. A row draws what it would alone from a generator with that seed
/// and offset, wherever it is in the batch.
TENSOR_API Tensor sample_logits(const Tensor& logits, const Operand& temperature, const Operand& top_k,
                                const Operand& top_p, const Operand& seed, const Operand& step);
TENSOR_API Tensor& sample_logits_out(Tensor& out, const Tensor& logits, const Operand& temperature,
                                     const Operand& top_k, const Operand& top_p, const Operand& seed,
                                     const Operand& step);

namespace detail {

template <class Self>
class SamplingMethods : public Methods<Self, SamplingMethods<Self>> {
  TENSOR_METHODS_OF(SamplingMethods)
  Self multinomial(int64_t count, bool replacement = false, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(multinomial, self(), count, replacement, generator);
  }
};

}  // namespace detail
}  // namespace tensor
