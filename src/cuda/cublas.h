#pragma once

#include <cublas_v2.h>

#include <mutex>

#include "src/cuda/gpu.h"

namespace tensor::cuda {

/// The entry points of cuBLAS.
struct CublasApi {
  using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int64_t, int64_t, int64_t,
                                const void*, const void*, cudaDataType, int64_t, const void*, cudaDataType, int64_t,
                                const void*, void*, cudaDataType, int64_t, cublasComputeType_t, cublasGemmAlgo_t);

  decltype(cublasCreate_v2)* create;
  decltype(cublasSetStream_v2)* set_stream;
  decltype(cublasSetMathMode)* set_math_mode;
  decltype(cublasGetStatusString)* status_string;
  GemmEx* gemm;
};

/// Sole use, for the length of a call, of the cuBLAS handle of the queue's GPU.
class Cublas {
 public:
  Cublas(const Site& site, const Queue& queue);

  const CublasApi* operator->() const { return &api_; }
  cublasHandle_t handle() const { return handle_; }
  void check(cublasStatus_t status) const;

 private:
  const char* op_;
  const CublasApi& api_;
  std::unique_lock<std::mutex> lock_;
  cublasHandle_t handle_;
};

}  // namespace tensor::cuda
