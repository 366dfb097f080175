#include "src/cuda/backend.h"

#include "kernels/sequence/layout.h"
#include "src/cuda/gpu.h"
#include "src/cuda/kernels.h"

namespace tensor {
namespace cuda {

Memory CudaBackend::allocate(const Site& site, int64_t bytes) {
  return Gpu::of(site).allocator().allocate(site, bytes);
}

void CudaBackend::check_address(const Site& site, const void* address) {
  const DeviceScope scope(site);
  cudaPointerAttributes attributes{};
  check(site.op, cudaPointerGetAttributes(&attributes, address));
  const bool elsewhere = attributes.type == cudaMemoryTypeDevice && attributes.device != site.device.index();
  if (attributes.type == cudaMemoryTypeUnregistered || elsewhere) {
    fail(site.op, "the address ", address, " is not in the memory of ", site.device);
  }
}

void CudaBackend::transfer(const Site& site, Device other, void* destination, const void* source, int64_t bytes) {
  if (other.is_cuda() && other != site.device) Queue({site.op, other})->synchronize(site.op);
  const Queue queue(site);
  check(site.op, cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, queue->handle()));
  if (other != site.device) queue->synchronize(site.op);
}

void CudaBackend::sequence(const Site& site, const View& output, const math::Sequence& values) {
  const Grid grid{ceil_div(values.size, kernels::SequenceLayout::kElementsPerBlock)};
  const Queue queue(site);
  queue->launch(site.op, sequence_kernel(output.dtype), grid, kernels::SequenceLayout{output.data}, values);
}

}  // namespace cuda

Backend& cuda_backend() {
  static constinit cuda::CudaBackend instance;
  return instance;
}

}  // namespace tensor
