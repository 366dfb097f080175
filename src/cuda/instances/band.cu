#include "kernels/matmul/band.cuh"
#include "src/cuda/instances/table.cuh"

namespace tensor::cuda {

const void* band_kernel(int64_t element_bytes) {
  return look_up_bits(element_bytes, [&]<class Word>() { return address_of(kernels::copy_band<Word>); });
}

}  // namespace tensor::cuda
