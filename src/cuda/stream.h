#pragma once

#include <mutex>

#include "kernels/common/fault.h"
#include "kernels/common/indexer.h"
#include "src/cuda/allocator.h"
#include "src/cuda/runtime.h"

namespace tensor::cuda {

struct Grid {
  int64_t blocks;
  int64_t splits = 1;
  int64_t shared_bytes = 0;
};

/// A CUDA stream and the record in which its kernels report faults. Its GPU must be the current one.
class Stream {
 public:
  /// `overlaps_launches` says that the kernels were compiled to wait for their predecessors themselves.
  Stream(const char* op, cudaStream_t handle, bool overlaps_launches, CachingAllocator& allocator);

  cudaStream_t handle() const { return handle_; }
  kernels::FaultChannel fault_channel(const char* op) const { return {claimed_, record_, op}; }

  /// Queues a kernel, whose parameters have exactly the types of `arguments`.
  template <class... Arguments>
  void launch(const char* op, const void* kernel, const Grid& grid, const Arguments&... arguments) const {
    void* addresses[] = {const_cast<Arguments*>(&arguments)...};
    launch_with(op, kernel, grid, addresses);
  }

  /// Waits for the queued work, and throws any fault that it reported.
  void synchronize(const char* op);
  /// The second half of that, for a caller that has just waited.
  void throw_any_fault(const char* op);

 private:
  void launch_with(const char* op, const void* kernel, const Grid& grid, void** arguments) const;

  cudaStream_t handle_;
  bool overlaps_launches_;
  CachingAllocator& allocator_;
  uint32_t* claimed_ = nullptr;
  kernels::FaultRecord* record_ = nullptr;
  std::mutex fault_mutex_;
};

}  // namespace tensor::cuda
