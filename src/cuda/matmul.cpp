#include "src/core/scalar.h"
#include "src/cuda/backend.h"
#include "src/cuda/cublas.h"

namespace tensor::cuda {
namespace {

cudaDataType data_type(ScalarType dtype) {
  if (dtype == kHalf) return CUDA_R_16F;
  if (dtype == kBFloat16) return CUDA_R_16BF;
  return dtype == kFloat ? CUDA_R_32F : CUDA_R_64F;
}

cublasOperation_t operation(const BlasMatrix& matrix) { return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

}  // namespace

void CudaBackend::gemm(const Site& site, const GemmCall& call) {
  const Queue queue(site);
  const Cublas cublas(site, queue);
  const cudaDataType type = data_type(call.dtype);
  const math::Number one = compute_number(1, call.dtype);
  const math::Number zero = compute_number(0, call.dtype);
  cublas.call(&CublasApi::gemm, operation(call.a), operation(call.b), call.m, call.n, call.k, &one, call.a.data, type,
              call.a.leading_stride, call.b.data, type, call.b.leading_stride, &zero, call.c.data, type,
              call.c.leading_stride, call.dtype == kDouble ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
              CUBLAS_GEMM_DEFAULT);
}

}  // namespace tensor::cuda
