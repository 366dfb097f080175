#include "kernels/random/draw.cuh"
#include "kernels/random/shuffle.cuh"
#include "src/cuda/instances/table.cuh"
#include "src/cuda/random_kernels.h"

namespace tensor::cuda {

DrawKernel draw_kernel(int distribution) {
  return look_up(math::Distributions(), distribution, [&]<class Drawn>() {
    return DrawKernel{address_of(kernels::draw_packets<Drawn>), math::kDtypeOf<typename Drawn::Operand>};
  });
}

const void* shuffle_kernel(bool has_tables) {
  return address_of(has_tables ? kernels::shuffle_by_tables : kernels::shuffle_by_words);
}

}  // namespace tensor::cuda
