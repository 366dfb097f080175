#include "kernels/matmul/layout.h"
#include "src/core/blas_parts.h"
#include "src/cuda/backend.h"
#include "src/cuda/matrix_kernels.h"
#include "src/cuda/queue.h"
#include "src/cuda/walk_plan.h"

namespace tensor::cuda {
namespace {

using kernels::kBlockThreads;
using kernels::kVectorBytes;
using kernels::kWarpThreads;

/// Whether an operand's rows, of `length` elements, consist of aligned vectors.
bool has_vector_rows(const ProductCall& call, int operand, int64_t length) {
  const int64_t bytes = call.element_bytes();
  const int64_t offsets = length * bytes | call.steps[operand].row | start_bits(call.batch, operand);
  return call.steps[operand].column == bytes && offsets % kVectorBytes == 0;
}

bool suits_packets(const ProductCall& call) {
  return !call.distance && has_vector_rows(call, ProductCall::kResult, call.n) &&
         has_vector_rows(call, ProductCall::kRight, call.n);
}

/// The lanes to a row for `multiply_by_vector`, or 0 if that cannot take the call or would leave the GPU idle.
int64_t vector_team(const ProductCall& call) {
  constexpr int64_t kLeastThreads = 1 << 15;
  constexpr int64_t kShortRow = 256;
  const int64_t bytes = call.element_bytes();
  if (call.distance || call.n != 1 || !has_vector_rows(call, ProductCall::kLeft, call.k) ||
      call.steps[ProductCall::kRight].row != bytes || start_bits(call.batch, ProductCall::kRight) % kVectorBytes != 0)
    return 0;
  const int64_t vectors = call.k * bytes / kVectorBytes;
  const int64_t team = std::min<int64_t>(power_above(ceil_div(vectors, 2)), kWarpThreads);
  return vectors <= kShortRow || call.m * call.batch.numel() * team >= kLeastThreads ? team : 0;
}

/// Turned so that a vector is the right factor, or else so that lanes follow the result's faster dimension.
ProductCall oriented(ProductCall call) {
  if (call.m == 1) {
    ProductCall turned = call;
    turned.transpose();
    return vector_team(turned) > 0 ? turned : call;
  }
  const ProductCall::Steps& steps = call.steps[ProductCall::kResult];
  if ((call.n == 1 || steps.row < steps.column) && vector_team(call) == 0) call.transpose();
  return call;
}

bool is_small(const ProductCall& call) {
  constexpr int64_t kSide = 32;
  // Up to this much work in all, a call to cuBLAS takes longer on the host than `multiply_directly` on the GPU.
  constexpr double kLittleWork = 1 << 21;
  const bool little = call.k <= 2 * kSide && call.work() * static_cast<double>(call.batch.numel()) <= kLittleWork;
  return little || (call.k <= kSide / 2 && std::min(call.m, call.n) <= kSide / 2);
}

/// Each matrix of the batch is `down` by `across` pieces, and a piece has `threads`.
void launch_pieces(const Queue& queue, const void* kernel, const ProductCall& call, int64_t down, int64_t across,
                   int64_t threads) {
  kernels::ProductLayout layout;
  layout.shape = call;
  layout.pieces_per_matrix = kernels::WideDivider(across * down);
  layout.pieces_per_row = kernels::WideDivider(across);
  layout.team_log2 = log2_of(threads);
  for_each_32_bit_piece(call.batch, kMaxOperands, [&](const Loop& batch) {
    std::ranges::copy(batch.data, layout.data);
    layout.pieces = batch.numel() * across * down;
    layout.batch.rank = 0;
    for (int dim = 0; dim < batch.rank; ++dim)
      layout.batch.append(batch.dims[dim].size, strides_of(layout.batch, batch.dims[dim]));
    queue.launch(kernel, {ceil_div(layout.pieces * threads, kBlockThreads)}, layout);
  });
}

}  // namespace

ProductRoute CudaBackend::route(const ProductCall& call) const {
  // From this much work on, a call's launch is a small part of it.
  constexpr double kLongCall = 1 << 29;
  constexpr int64_t kLeastSideToRepack = 128;
  if (!call.widens() && (is_small(call) || vector_team(oriented(call)) > 0)) return {true};
  const auto per_call = static_cast<double>(call.batch.dims[longest_dim(call.batch, 0)].size) * call.work();
  const bool repacks =
      call.element_bytes() == 2 && per_call >= kLongCall && std::min({call.m, call.n, call.k}) >= kLeastSideToRepack;
  // With a vector, cuBLAS rounds a 16-bit product before it scales it and adds to it.
  const bool scales_vector =
      std::min(call.m, call.n) == 1 && (call.alpha.as<float>() != 1 || call.beta.as<float>() != 0);
  const bool rounds_twice = call.element_bytes() == 2 && (scales_vector || may_split_sums(call));
  return {false, call.dtype(), rounds_twice || call.widens() ? kFloat : call.dtype(), repacks ? kVectorBytes : 1,
          per_call < kLongCall};
}

void CudaBackend::multiply(const Site& site, const ProductCall& call) {
  const Queue queue(site);
  const ProductCall turned = oriented(call);
  const ProductKernels compiled = product_kernels(turned.pairing());
  const int64_t team = vector_team(turned);
  if (team > 0) return launch_pieces(queue, compiled.by_vector, turned, turned.m, 1, team);
  if (compiled.tiles != nullptr && !is_small(turned) && std::min(turned.m, turned.n) > kernels::kStripRows) {
    return launch_pieces(queue, compiled.tiles, turned, ceil_div(turned.m, kernels::kProductTile),
                         ceil_div(turned.n, kernels::kProductTile), kBlockThreads);
  }
  if (suits_packets(turned)) {
    const int64_t vectors = turned.n * turned.element_bytes() / kVectorBytes;
    return launch_pieces(queue, compiled.packets, turned, turned.m, vectors, 1);
  }
  launch_pieces(queue, compiled.direct, turned, ceil_div(turned.m, kernels::kStripRows), turned.n, 1);
}

void CudaBackend::cross(const Site& site, const ProductCall& call) {
  launch_pieces(Queue(site), product_kernels(call.pairing()).cross, call, 1, 1, 1);
}

}  // namespace tensor::cuda
