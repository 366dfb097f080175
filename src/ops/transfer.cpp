// Bytes cross between devices as one dense block. It has the layout and dtype of the host's side, so that any
// transposing, converting and broadcasting is left to the GPU.

#include "src/ops/transfer.h"

#include "src/core/elements.h"
#include "src/core/scalar.h"

namespace tensor {
namespace {

bool has_layout(const TensorImpl& tensor, const View& layout) {
  return tensor.dtype == layout.dtype && tensor.sizes() == layout.sizes &&
         same_strides(layout.sizes, tensor.strides(), layout.strides);
}

/// One side of a transfer: the tensor itself if it is laid out as the block is, and otherwise a temporary that is.
class End {
 public:
  End(const char* op, const TensorImpl& tensor, const View& block, bool must_be_pinned)
      : site_{op, tensor.device()}, tensor_(tensor) {
    const bool pins = must_be_pinned && tensor.device().is_cpu();
    if (has_layout(tensor, block) && (!pins || tensor.storage->pinned)) return;
    temporary_ = allocate(op, block.sizes, block.strides, block.dtype, tensor.device(), pins);
  }

  const TensorImpl& block() const { return temporary_.defined() ? impl_of(site_.op, temporary_) : tensor_; }
  void pack() const {
    if (temporary_.defined()) copy_elements(site_, block().view(), tensor_.view());
  }
  void unpack() const {
    if (temporary_.defined()) copy_elements(site_, tensor_.view(), block().view());
  }

 private:
  Site site_;
  const TensorImpl& tensor_;
  Tensor temporary_;
};

/// The driver passes pageable memory through pinned buffers on one thread. From two chunks on, it is quicker to do that
/// here with several, one half of a buffer at a time while the GPU works on the other.
constexpr int64_t kChunkBytes = int64_t{4} << 20;
constexpr int kThreadsToBeatDriver = 4;

/// The last chunk to a GPU is only queued.
void copy_pageable(const Site& site, const Memory& buffer, bool from_host, char* destination, char* source,
                   int64_t bytes) {
  GpuBackend& gpu = cuda_backend();

  const auto half = [&](int64_t first) { return buffer.data() + first % (2 * kChunkBytes); };
  const auto copy_chunk = [&](bool on_host, char* to, char* from, int64_t first) {
    const int64_t count = std::min(bytes - first, kChunkBytes);
    if (!on_host) return gpu.copy_bytes(site, to, from, count);
    copy_elements({site.op, kCPU}, {to, kByte, count, {1}}, {from, kByte, count, {1}});
  };
  for (int64_t first = 0; first < bytes + kChunkBytes; first += kChunkBytes) {
    const int64_t previous = first - kChunkBytes;
    gpu.wait(site);
    // The GPU's step goes first, as it only queues.
    if (!from_host && first < bytes) copy_chunk(/*on_host=*/false, half(first), source + first, first);
    if (previous >= 0) copy_chunk(/*on_host=*/!from_host, destination + previous, half(previous), previous);
    if (from_host && first < bytes) copy_chunk(/*on_host=*/true, half(first), source + first, first);
  }
}

}  // namespace

void copy_across_devices(const char* op, const TensorImpl& destination, const TensorImpl& source, bool non_blocking) {
  GpuBackend& gpu = cuda_backend();
  const bool from_host = source.device().is_cpu();
  const bool to_host = destination.device().is_cpu();
  const Site site{op, from_host ? destination.device() : source.device()};
  const bool waits = from_host ? !non_blocking : to_host && !(non_blocking && destination.storage->pinned);
  if (waits) check_may_wait(op);

  const TensorImpl& host = from_host ? source : destination;
  const bool pinned_with_gaps = host.storage->pinned && !is_dense(host);
  if (!waits && pinned_with_gaps) {
    // The host could only pack or unpack out of the stream's order, so a kernel goes to its memory directly.
    copy_elements(site, destination.view(), source.view());
    return gpu.hold(site, host.storage->memory);
  }

  const Tensor distinct = make_view(source, distinct_sizes(source.view()), source.strides(), source.offset);
  const TensorImpl& model = to_host ? destination : impl_of(op, distinct);
  const Dims strides = strides_like(op, model);
  const View block{nullptr, model.dtype, model.sizes(), strides};
  const End from(op, impl_of(op, distinct), block, !waits);
  const End to(op, destination, block, !waits);
  const int64_t bytes = model.numel() * block.element_bytes();

  // Earlier copies in the stream may still be filling the pinned memory that the host is about to pack.
  if (waits && from_host && pinned_with_gaps) gpu.wait(site);
  from.pack();
  Memory buffer;
  if (waits && bytes >= 2 * kChunkBytes && get_num_threads() >= kThreadsToBeatDriver &&
      !(from_host ? from : to).block().storage->pinned) {
    buffer = gpu.allocate_pinned(site, 2 * kChunkBytes);
    copy_pageable(site, buffer, from_host, to.block().data(), from.block().data(), bytes);
  } else if (from_host || to_host) {
    gpu.copy_bytes(site, to.block().data(), from.block().data(), bytes);
    if (!waits) gpu.hold(site, (from_host ? from : to).block().storage->memory);
  } else {
    gpu.send(site, destination.device(), to.block().data(), from.block().data(), bytes);
  }
  if (waits) gpu.wait(site);
  to.unpack();
}

Scalar fetch_element(const char* op, const TensorImpl& tensor) {
  check_may_wait(op);
  // A kernel that writes to the host follows the one before it sooner than the copy engine can.
  const Site site{op, tensor.device()};

  const Memory slot = cuda_backend().allocate_pinned(site, sizeof(double));
  copy_elements(site, {slot.data(), tensor.dtype, {}, {}}, {tensor.data(), tensor.dtype, {}, {}});
  cuda_backend().wait(site);
  return load_scalar(slot.data(), tensor.dtype);
}

}  // namespace tensor
