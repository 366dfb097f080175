// libFuzzer's entry: any bytes load or are refused with an Error, in every format.

#include <sys/mman.h>
#include <tensor/tensor.h>
#include <unistd.h>

#include <cstdlib>

namespace {

template <class Load>
void attempt(const Load& load, const std::string& path) {
  try {
    load(path, tensor::kCPU);
  } catch (const tensor::Error& error) {
    if (std::string_view(error.what()).find(path) == std::string_view::npos) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  static const int file = memfd_create("input", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (ftruncate(file, 0) != 0 || std::cmp_not_equal(pwrite(file, data, size, 0), size)) std::abort();
  attempt(tensor::load_npy, path);
  attempt(tensor::load_npz, path);
  attempt(tensor::load_safetensors, path);
  return 0;
}
