#pragma once

// The CUDA runtime's calls, with exceptions.

#include <cuda_runtime_api.h>

#include "src/core/backend.h"

namespace tensor::cuda {

[[noreturn]] void fail_status(const char* op, cudaError_t status);

inline void check(const char* op, cudaError_t status) {
  if (status != cudaSuccess) fail_status(op, status);
}

/// Makes the site's GPU the current one, and gives the caller's back at the end.
class DeviceScope {
 public:
  explicit DeviceScope(const Site& site) {
    int current = 0;
    check(site.op, cudaGetDevice(&current));
    if (current == site.device.index()) return;
    check(site.op, cudaSetDevice(site.device.index()));
    restore_ = current;
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (restore_ >= 0) cudaSetDevice(restore_);
  }

 private:
  int restore_ = -1;
};

}  // namespace tensor::cuda
