#pragma once

#include <optional>
#include <tuple>

#include "tensor/operand.h"

// Layers of neural networks, for floats. The 16-bit ones are computed in float32 and rounded once.
namespace tensor {

/// The exponentials along `dim`, over their sum. The input is first cast to `dtype`, and the result is contiguous.
TENSOR_API Tensor softmax(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& softmax_out(Tensor& out, const Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});
/// The logarithm of that.
TENSOR_API Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});
TENSOR_API Tensor& log_softmax_out(Tensor& out, const Tensor& self, int64_t dim, std::optional<ScalarType> dtype = {});

/// (x - mean) / sqrt(variance + eps) over the last dimensions, whose sizes are `shape`, times any weight, plus any
/// bias.
TENSOR_API Tensor layer_norm(const Tensor& input, IntArrayRef shape, const Operand& weight = {},
                             const Operand& bias = {}, double eps = 1e-5, bool cudnn = true);
/// x / sqrt(mean square + eps) in the same way. The usual `eps` is the epsilon of the type that it is computed in.
TENSOR_API Tensor rms_norm(const Tensor& input, IntArrayRef shape, const Operand& weight = {},
                           std::optional<double> eps = {});

/// The means of windows that divide the last two of three or four dimensions into `size`, overlapping if they must.
TENSOR_API Tensor adaptive_avg_pool2d(const Tensor& self, IntArrayRef size);
TENSOR_API Tensor& adaptive_avg_pool2d_out(Tensor& out, const Tensor& self, IntArrayRef size);

/// A stacked LSTM over (steps, batch, features). `initial` is the state and the cell memory, each (layers times
/// directions, batch, size). Each direction of each layer has its input weight, state weight, two biases if any, and a
/// projection if the two sizes differ, with the gates in the order input, forget, cell, output. It returns the last
/// layer's state at each step, and the final states and memories.
TENSOR_API std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, TensorList initial, TensorList parameters,
                                                   bool has_biases, int64_t layers, double dropout, bool train,
                                                   bool bidirectional, bool batch_first);
/// The same on packed sequences, longest first: `data` has the rows of each step in turn, and `batch_sizes`, int64 on
/// the CPU, says how many those are.
TENSOR_API std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& data, const Tensor& batch_sizes, TensorList initial,
                                                   TensorList parameters, bool has_biases, int64_t layers,
                                                   double dropout, bool train, bool bidirectional);

namespace detail {

template <class Self>
class LayerMethods : public Methods<Self, LayerMethods<Self>> {
  TENSOR_METHODS_OF(LayerMethods)
  Self softmax(int64_t dim, std::optional<ScalarType> dtype = {}) const { TENSOR_FORWARD(softmax, self(), dim, dtype); }
  Self log_softmax(int64_t dim, std::optional<ScalarType> dtype = {}) const {
    TENSOR_FORWARD(log_softmax, self(), dim, dtype);
  }
};

}  // namespace detail
}  // namespace tensor
