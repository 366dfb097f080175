#include "src/ops/output.h"

namespace tensor {
namespace {

constexpr const char* kOp = "lstm";
/// Input, forget, cell and output.
constexpr int64_t kGates = 4;

/// One direction of one layer, in the compute type.
struct Cell {
  Tensor input_weight;
  Tensor state_weight;
  Tensor bias;
  Tensor projection;
};

/// Hands out the flat list of parameters a cell at a time.
class Parameters {
 public:
  Parameters(TensorList list, const Tensor& input, bool has_biases, int64_t cells, int64_t state_size,
             int64_t cell_size)
      : list_(list), input_(input), has_biases_(has_biases), state_size_(state_size), cell_size_(cell_size) {
    const int64_t expected = cells * ((has_biases ? 4 : 2) + (state_size != cell_size ? 1 : 0));
    if (std::ssize(list) != expected) fail(kOp, "these layers take ", expected, " parameters, not ", list.size());
  }

  Cell next(int64_t input_size) {
    Cell cell{take({kGates * cell_size_, input_size}), take({kGates * cell_size_, state_size_}), {}, {}};
    if (has_biases_) cell.bias = take(kGates * cell_size_);
    if (has_biases_) cell.bias = cell.bias + take(kGates * cell_size_);
    if (state_size_ != cell_size_) cell.projection = take({state_size_, cell_size_});
    return cell;
  }

  /// An operand like the input, in the compute type.
  static Tensor widened(const Tensor& operand, const Tensor& input) {
    check_device({kOp, input.device()}, impl_of(kOp, operand));
    check_same_dtype(kOp, input.dtype(), operand.dtype());
    return operand.to(math::compute_dtype(input.dtype()));
  }

 private:
  Tensor take(IntArrayRef sizes) {
    const Tensor& parameter = list_[taken_];
    if (impl_of(kOp, parameter).sizes() != sizes)
      fail(kOp, "parameter ", taken_, " has sizes ", parameter.sizes(), " instead of ", sizes);
    ++taken_;
    return widened(parameter, input_);
  }

  TensorList list_;
  const Tensor& input_;
  bool has_biases_;
  int64_t state_size_;
  int64_t cell_size_;
  size_t taken_ = 0;
};

/// Runs a cell over the steps. It writes each step's state to `outputs`, and updates `state` and `memory`.
void run(const Cell& cell, const Tensor& inputs, bool backward, const Tensor& outputs, const Tensor& state,
         const Tensor& memory) {
  const Tensor all_gates = linear(inputs, cell.input_weight, cell.bias);
  const int64_t steps = inputs.size(0);
  const int64_t size = memory.size(-1);
  Tensor latest = state;
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t step = backward ? steps - 1 - i : i;
    const Tensor gates = all_gates[step].addmm_(latest, cell.state_weight.t());
    const Tensor opened = gates.sigmoid();
    const auto part = [&](const Tensor& all, int64_t gate) { return all.narrow(1, gate * size, size); };
    memory.mul_(part(opened, 1)).addcmul_(part(opened, 0), part(gates, 2).tanh());
    latest = outputs[step];
    if (cell.projection.defined()) {
      linear_out(latest, part(opened, 3) * memory.tanh(), cell.projection);
    } else {
      mul_out(latest, part(opened, 3), memory.tanh());
    }
  }
  state.copy_(latest);
}

}  // namespace

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, TensorList initial, TensorList parameters, bool has_biases,
                                        int64_t layers, double dropout, bool train, bool bidirectional,
                                        bool batch_first) {
  const ScalarType dtype = impl_of(kOp, input).dtype;
  check_floating(kOp, dtype);
  if (input.dim() != 3) fail(kOp, "the input must have 3 dimensions, not ", input.sizes());
  if (initial.size() != 2) fail(kOp, "the initial state must be two tensors, not ", initial.size());
  if (!(dropout >= 0 && dropout <= 1)) fail(kOp, "dropout must be from 0 to 1, not ", Scalar(dropout));
  if (layers < 1 || layers > std::ssize(parameters))
    fail(kOp, "cannot make ", layers, " layers of ", parameters.size(), " parameters");
  Tensor sequence = Parameters::widened(batch_first ? input.transpose(0, 1) : input, input);
  const int64_t directions = bidirectional ? 2 : 1;
  const Dims leading{layers * directions, sequence.size(1)};
  for (const Tensor& part : initial) {
    if (impl_of(kOp, part).rank() != 3 || part.sizes().slice(0, 2) != IntArrayRef(leading))
      fail(kOp, "an initial state of sizes ", part.sizes(), " does not start with ", leading, " and end with its size");
  }
  const Tensor states = Parameters::widened(initial[0], input).clone(MemoryFormat::Contiguous);
  const Tensor memories = Parameters::widened(initial[1], input).clone(MemoryFormat::Contiguous);
  const int64_t size = states.size(2);
  Parameters list(parameters, input, has_biases, leading[0], size, memories.size(2));
  std::vector<Cell> cells(leading[0]);
  for (int64_t i = 0; i < leading[0]; ++i) cells[i] = list.next(i < directions ? input.size(2) : directions * size);

  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && train && dropout > 0)
      sequence.mul_(sequence.bernoulli(1 - dropout)).mul_(dropout < 1 ? 1 / (1 - dropout) : 0);
    const Tensor outputs = sequence.new_empty({sequence.size(0), sequence.size(1), directions * size});
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t number = layer * directions + direction;
      run(cells[number], sequence, direction == 1, outputs.narrow(2, direction * size, size), states[number],
          memories[number]);
    }
    sequence = outputs;
  }
  return {(batch_first ? sequence.transpose(0, 1) : sequence).to(dtype), states.to(dtype), memories.to(dtype)};
}

}  // namespace tensor
