#pragma once

#include "src/cuda/allocator.h"
#include "src/cuda/stream.h"

namespace tensor::cuda {

/// What the library keeps for one GPU. It is made on first use and never destroyed: by the time static objects are,
/// the CUDA runtime may be gone.
class Gpu {
 public:
  static Gpu& of(const Site& site);

  /// The legacy default stream, which orders the library's work with the caller's plain CUDA calls.
  Stream& current_stream() { return stream_; }
  CachingAllocator& allocator() { return allocator_; }

 private:
  explicit Gpu(const Site& site);

  CachingAllocator allocator_;
  Stream stream_;
};

/// For the length of a call: its GPU made current, and the stream that its work goes to.
class Queue {
 public:
  explicit Queue(const Site& site) : scope_(site), stream_(Gpu::of(site).current_stream()) {}

  Stream* operator->() const { return &stream_; }

 private:
  DeviceScope scope_;
  Stream& stream_;
};

}  // namespace tensor::cuda
