// A small program, for measuring what it costs to build and to start. It compiles against both libraries.

#ifdef WITH_LIBTORCH
#include <ATen/ATen.h>
#else
#include <tensor/tensor.h>
namespace at = tensor;
#endif

#include <cstdio>
#include <exception>

int main(int /*argc*/, char** argv) {
  try {
    const auto options = at::TensorOptions(at::kFloat).device(at::Device(argv[1]));
    const at::Tensor points = at::arange(1024, options).view({256, 4});
    const at::Tensor centred = points - points.mean(0);
    const auto [distance, farthest] = (centred * centred).sum(1).max(0);
    std::printf("%g at %d\n", distance.item<double>(), farthest.item<int>());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
