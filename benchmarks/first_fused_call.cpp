// Usage: first_fused_call chain|distance
// Prints the milliseconds until the first result of a fused function is on the GPU. With TENSOR_CACHE_DIR set to an
// empty folder, the first run compiles and the second finds the kernel there.

#include <tensor/tensor.h>

#include <chrono>
#include <iostream>

namespace {

double milliseconds_of(const auto& function) {
  const tensor::Tensor a = tensor::randn({1024, 1024}, tensor::kCUDA);
  const tensor::Tensor b = tensor::randn({1024}, tensor::kCUDA);
  // The unfused calls leave the allocator with the memory that a program at work would have.
  function(a, b);
  tensor::cuda::synchronize();
  const auto start = std::chrono::steady_clock::now();
  tensor::fuse(function)(a, b);
  tensor::cuda::synchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argc == 2 ? argv[1] : "";
  if (name != "chain" && name != "distance") {
    std::cerr << "usage: " << argv[0] << " chain|distance\n";
    return 2;
  }
  const auto chain = [](const auto& a, const auto& b) { return (sigmoid(a * b + 1) * a - b).abs().sqrt(); };
  const auto distance = [](const auto& a, const auto& b) { return (a - b).pow(2).sum(1); };
  try {
    std::cout << (name == "chain" ? milliseconds_of(chain) : milliseconds_of(distance)) << " ms\n";
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
