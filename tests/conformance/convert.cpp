// Usage: convert DEVICE INPUT OUTPUT...
// Loads one file and saves its tensors as others, each in the format of its extension.

#include <tensor/tensor.h>

#include <iostream>

namespace {

tensor::NamedTensors load(const std::string& path, tensor::Device device) {
  if (path.ends_with(".npy")) return {{"x", tensor::load_npy(path, device)}};
  return path.ends_with(".npz") ? tensor::load_npz(path, device) : tensor::load_safetensors(path, device);
}

void save(const std::string& path, const tensor::NamedTensors& tensors) {
  if (path.ends_with(".npy")) return tensor::save_npy(path, tensors.at("x"));
  if (path.ends_with(".npz")) return tensor::save_npz(path, tensors, path.ends_with("compressed.npz"));
  tensor::save_safetensors(path, tensors, {{"writer", "tensor"}});
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv, argv + argc);
    const tensor::NamedTensors tensors = load(arguments.at(2), arguments.at(1));
    for (size_t i = 3; i < arguments.size(); ++i) save(arguments[i], tensors);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
