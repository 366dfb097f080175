#include "kernels/sequence/fill.cuh"
#include "src/cuda/instances/table.cuh"

namespace tensor::cuda {

const void* sequence_kernel(ScalarType dtype) {
  return look_up(dtype, [&]<class T>() { return address_of(kernels::fill_sequence<T>); });
}

}  // namespace tensor::cuda
