#pragma once

#include <cstdint>
#include <string>

#include "tensor/export.h"

namespace tensor {

/// How many threads a large CPU operation uses. Initially OpenMP's default, which OMP_NUM_THREADS sets.
TENSOR_API int get_num_threads();

/// Sets that number for every thread. Results do not depend on it. Only the largest products and factorisations use the
/// BLAS's own threads instead.
TENSOR_API void set_num_threads(int count);

/// Freed CPU tensors of 4 MB or more are kept for reuse, at first up to 1 GB in all. This gives those back to the
/// system, and keeps at most `bytes` from then on.
TENSOR_API void set_cpu_cache_limit(int64_t bytes);

/// The vector instructions in use: "avx512", "avx2" or "baseline". TENSOR_CPU_CAPABILITY can name a lower level.
TENSOR_API std::string get_cpu_capability();

}  // namespace tensor
