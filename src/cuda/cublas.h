#pragma once

#include <cublas_v2.h>

#include <mutex>

#include "src/cuda/queue.h"

namespace tensor::cuda {

/// The entry points of cuBLAS.
struct CublasApi {
  using GemmBatch = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int64_t, int64_t, int64_t,
                                   const void*, const void*, cudaDataType, int64_t, long long, const void*,
                                   cudaDataType, int64_t, long long, const void*, void*, cudaDataType, int64_t,
                                   long long, int64_t, cublasComputeType_t, cublasGemmAlgo_t);

  decltype(cublasCreate_v2)* create;
  decltype(cublasSetStream_v2)* set_stream;
  decltype(cublasSetWorkspace_v2)* set_workspace;
  decltype(cublasSetMathMode)* set_math_mode;
  decltype(cublasGetStatusString)* status_string;
  GemmBatch* gemm;
};

/// Sole use, for the length of a call, of the cuBLAS handle of the queue's GPU.
class Cublas {
 public:
  Cublas(const Site& site, const Queue& queue);

  /// Calls `entry` on the handle and `arguments`, and throws if it fails.
  template <class Entry, class... Arguments>
  void call(Entry CublasApi::* entry, Arguments... arguments) const {
    retry([&] { return (api_.*entry)(handle_, arguments...); });
  }

  /// For cuBLASLt, which takes the same handle.
  cublasHandle_t handle() const { return handle_; }
  void* workspace() const { return workspace_.address(); }
  /// What NVIDIA recommends for Hopper.
  static constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;

  void check(cublasStatus_t status) const;

  /// cuBLAS allocates for itself, so a failure may only mean that the cache holds all the idle memory.
  template <class Attempt>
  void retry(const Attempt& attempt) const {
    if (attempt() == CUBLAS_STATUS_SUCCESS) return;
    Gpu::of(site_).allocator().release_cache(site_.op);
    check(attempt());
  }

 private:
  Site site_;
  const CublasApi& api_;
  /// From the stream's own pool, so that products on different streams never share one.
  Memory workspace_;
  std::unique_lock<std::mutex> lock_;
  cublasHandle_t handle_;
};

}  // namespace tensor::cuda
