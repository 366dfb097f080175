#include "kernels/matmul/layout.h"
#include "src/cuda/backend.h"
#include "src/cuda/cublas.h"
#include "src/cuda/matrix_kernels.h"
#include "src/cuda/walk_plan.h"

namespace tensor::cuda {
namespace {

using kernels::kBlockThreads;
using kernels::kVectorBytes;
using kernels::kWarpThreads;

cudaDataType data_type(ScalarType dtype) {
  if (dtype == kHalf) return CUDA_R_16F;
  if (dtype == kBFloat16) return CUDA_R_16BF;
  return dtype == kFloat ? CUDA_R_32F : CUDA_R_64F;
}

cublasOperation_t operation(const BlasMatrix& matrix) { return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

/// The lanes to a row for `multiply_by_vector`, or 0 if that cannot take the call or would leave the GPU idle.
int64_t vector_team(const ProductCall& call) {
  constexpr int64_t kLeastThreads = 1 << 15;
  constexpr int64_t kShortRow = 256;
  const int64_t bytes = call.element_bytes();
  if (call.distance || call.n != 1 || call.steps[ProductCall::kLeft].column != bytes ||
      call.steps[ProductCall::kRight].row != bytes)
    return 0;
  int64_t offsets = call.k * bytes | call.steps[ProductCall::kLeft].row;
  for (const int operand : {ProductCall::kLeft, ProductCall::kRight}) {
    offsets |= reinterpret_cast<intptr_t>(call.batch.data[operand]);
    for (int dim = 0; dim < call.batch.rank; ++dim) offsets |= call.batch.dims[dim].strides[operand];
  }
  if (offsets % kVectorBytes != 0) return 0;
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
  // Tensor cores take over sooner.
  const int64_t side = call.element_bytes() == 2 ? kSide / 4 : kSide / 2;
  return little || call.k <= 4 || (call.k <= side && std::min(call.m, call.n) <= side);
}

}  // namespace

ProductRoute CudaBackend::route(const ProductCall& call) const {
  // From this much work on, a call's launch is a small part of it.
  constexpr double kLongCall = 1 << 29;
  constexpr int64_t kLeastSideToRepack = 128;
  if (is_small(call) || vector_team(oriented(call)) > 0) return {true};
  const auto per_call = static_cast<double>(call.batch.dims[longest_dim(call.batch, 0)].size) * call.work();
  const bool repacks =
      call.element_bytes() == 2 && per_call >= kLongCall && std::min({call.m, call.n, call.k}) >= kLeastSideToRepack;
  return {false, call.dtype(), repacks ? kVectorBytes : 1, per_call < kLongCall};
}

void CudaBackend::multiply(const Site& site, const ProductCall& call) {
  const Queue queue(site);
  const ProductCall turned = oriented(call);
  const ProductKernels compiled = product_kernels(turned.pairing());
  const int64_t team = vector_team(turned);
  const bool tiled =
      team == 0 && compiled.tiles != nullptr && !is_small(turned) && std::min(turned.m, turned.n) > kernels::kStripRows;
  const int64_t across = ceil_div(turned.n, tiled ? kernels::kProductTile : 1);
  const int64_t down = ceil_div(turned.m, tiled ? kernels::kProductTile : team > 0 ? 1 : kernels::kStripRows);
  const int64_t threads = tiled ? kBlockThreads : std::max<int64_t>(team, 1);

  kernels::ProductLayout layout;
  layout.shape = turned;
  layout.pieces_per_matrix = kernels::WideDivider(across * down);
  layout.pieces_per_row = kernels::WideDivider(across);
  layout.team_log2 = log2_of(threads);
  for_each_32_bit_piece(turned.batch, kMaxOperands, [&](const Loop& batch) {
    std::ranges::copy(batch.data, layout.data);
    layout.pieces = batch.numel() * across * down;
    layout.batch.rank = 0;
    for (int dim = 0; dim < batch.rank; ++dim)
      layout.batch.append(batch.dims[dim].size, strides_of(layout.batch, batch.dims[dim]));
    queue.launch(tiled      ? compiled.tiles
                 : team > 0 ? compiled.by_vector
                            : compiled.direct,
                 {ceil_div(layout.pieces * threads, kBlockThreads)}, layout);
  });
}

void CudaBackend::gemm(const Site& site, const GemmCall& call) {
  const Queue queue(site);
  const Cublas cublas(site, queue);
  const ProductCall& product = call.product;
  const cudaDataType type = data_type(product.dtype());
  const cublasComputeType_t computed = type == CUDA_R_64F                       ? CUBLAS_COMPUTE_64F
                                       : type == CUDA_R_32F && call.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                                : CUBLAS_COMPUTE_32F;
  // One call takes the longest dimension of the batch.
  const int longest = longest_dim(product.batch, 0);
  const Loop::Dim& inner = product.batch.dims[longest];
  const auto stride = [&](int operand) { return inner.strides[operand] / product.element_bytes(); };
  const Loop outer = narrow_loop(product.batch, longest, 0, 1);
  Cursor cursor(outer, 0);
  for (int64_t left = outer.numel(); left > 0; --left, cursor.advance()) {
    cublas.call(&CublasApi::gemm, operation(call.left), operation(call.right), product.m, product.n, product.k,
                &product.alpha, cursor.address(ProductCall::kLeft), type, call.left.leading_stride,
                stride(ProductCall::kLeft), cursor.address(ProductCall::kRight), type, call.right.leading_stride,
                stride(ProductCall::kRight), &product.beta, cursor.address(ProductCall::kResult), type,
                call.result.leading_stride, stride(ProductCall::kResult), inner.size, computed, CUBLAS_GEMM_DEFAULT);
  }
}

}  // namespace tensor::cuda
