#pragma once

#include "src/cuda/gpu.h"

namespace tensor::cuda {

struct Grid {
  int64_t blocks;
  int64_t splits = 1;
  int64_t shared_bytes = 0;
};

/// For the length of a call: its GPU made current, the stream that its work goes to, and its NVTX range.
/// The work comes after what the site's peers have queued, and before what they queue next.
class Queue {
 public:
  explicit Queue(const Site& site);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() noexcept(false);

  StreamState& stream() const { return stream_; }

  /// Queues a kernel, whose parameters have exactly the types of `arguments`.
  template <class... Arguments>
  void launch(const void* kernel, const Grid& grid, const Arguments&... arguments) const {
    void* addresses[] = {const_cast<Arguments*>(&arguments)...};
    launch_with(kernel, grid, addresses);
  }

  void copy(void* destination, const void* source, int64_t bytes) const;

 private:
  void launch_with(const void* kernel, const Grid& grid, void** arguments) const;
  template <class Body>
  void for_each_peer(const Body& body) const;

  Site site_;
  DeviceScope scope_;
  Gpu& gpu_;
  StreamState& stream_;
  bool in_range_;
  int exceptions_ = 0;
};

}  // namespace tensor::cuda
