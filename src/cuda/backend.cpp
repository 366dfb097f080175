#include "src/cuda/backend.h"

#include "kernels/sequence/layout.h"
#include "src/cuda/kernels.h"
#include "src/cuda/queue.h"

namespace tensor {
namespace cuda {

Memory CudaBackend::allocate(const Site& site, int64_t bytes) {
  return Gpu::of(site).allocator().allocate(site.op, bytes, &current_state(site));
}

void CudaBackend::check_address(const Site& site, const void* address) {
  const DeviceScope scope(site);
  cudaPointerAttributes attributes{};
  check(site.op, cudaPointerGetAttributes(&attributes, address));
  const bool elsewhere =
      attributes.type == cudaMemoryTypeDevice && attributes.device != physical_device(site.device.index());
  if (attributes.type == cudaMemoryTypeUnregistered || elsewhere) {
    fail(site.op, "the address ", address, " is not in the memory of ", site.device);
  }
}

void CudaBackend::sequence(const Site& site, const View& output, const math::Sequence& values) {
  const Grid grid{ceil_div(values.size, kernels::SequenceLayout::kElementsPerBlock)};
  const Queue queue(site);
  queue.launch(sequence_kernel(output.dtype), grid, kernels::SequenceLayout{output.data}, values);
}

}  // namespace cuda

GpuBackend& cuda_backend() {
  static constinit cuda::CudaBackend instance;
  return instance;
}

}  // namespace tensor
