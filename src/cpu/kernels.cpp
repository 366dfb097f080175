#include "src/cpu/kernels.h"

#include <cstdlib>
#include <string_view>

#include "tensor/cpu.h"

namespace tensor {
namespace cpu {
namespace {

Kernels choose_kernels() {
#ifdef __x86_64__
  const char* setting = std::getenv("TENSOR_CPU_CAPABILITY");
  const std::string_view limit = setting != nullptr ? setting : "";
  __builtin_cpu_init();
  // Every CPU with AVX2 and FMA has F16C too.
  if (limit != "baseline" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (limit != "avx2" && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      return {"avx512",
              avx512::convert_kernel,
              avx512::map_kernel,
              avx512::reduce_kernel,
              avx512::random_kernels,
              avx512::normalise_kernel};
    }
    return {"avx2",
            avx2::convert_kernel,
            avx2::map_kernel,
            avx2::reduce_kernel,
            avx2::random_kernels,
            avx2::normalise_kernel};
  }
#endif
  return {"baseline",
          baseline::convert_kernel,
          baseline::map_kernel,
          baseline::reduce_kernel,
          baseline::random_kernels,
          baseline::normalise_kernel};
}

}  // namespace

const Kernels& kernels() {
  static const Kernels chosen = choose_kernels();
  return chosen;
}

}  // namespace cpu

std::string get_cpu_capability() { return cpu::kernels().name; }

}  // namespace tensor
