#include "kernels/matmul/multiply.cuh"
#include "src/cuda/instances/table.cuh"
#include "src/cuda/matrix_kernels.h"

namespace tensor::cuda {

ProductKernels product_kernels(int pairing) {
  return look_up(math::Pairings(), pairing, [&]<class Pairing>() {
    constexpr bool kDistance = std::is_same_v<Pairing, math::EuclideanDistance>;
    ProductKernels compiled{address_of(kernels::multiply_directly<Pairing>), nullptr, nullptr, nullptr,
                            address_of(kernels::cross_vectors<typename Pairing::Element>)};
    if constexpr (kDistance || std::is_integral_v<typename Pairing::Element>)
      compiled.tiles = address_of(kernels::multiply_tiles<Pairing>);
    if constexpr (!kDistance) {
      compiled.packets = address_of(kernels::multiply_packets<Pairing>);
      compiled.by_vector = address_of(kernels::multiply_by_vector<Pairing>);
    }
    return compiled;
  });
}

}  // namespace tensor::cuda
