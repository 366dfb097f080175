#pragma once

#include <string>

#include "tensor/export.h"

namespace tensor {

/// How many threads a large CPU operation uses. Initially OpenMP's default, which OMP_NUM_THREADS sets.
TENSOR_API int get_num_threads();

/// Sets that number for every thread. Results do not depend on it. Only the largest products and factorisations use the
/// BLAS's own threads instead.
TENSOR_API void set_num_threads(int count);

/// The vector instructions in use: "avx512", "avx2" or "baseline". TENSOR_CPU_CAPABILITY can name a lower level.
TENSOR_API std::string get_cpu_capability();

}  // namespace tensor
