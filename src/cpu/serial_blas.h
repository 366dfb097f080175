#pragma once

#include "src/cpu/parallel.h"

namespace tensor::cpu {

/// Keeps BLAS to the calling thread while one of these lives. A BLAS built on OpenMP does that by itself inside a
/// parallel region. OpenBLAS on pthreads would compete with OpenMP's threads, which spin for a while after each region,
/// and lose milliseconds to them.
class SerialBlas {
 public:
  SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
  ~SerialBlas();
};

/// `parallel_for`, for a body that calls BLAS or LAPACK. Tasks that are `large` are left to that library's own threads.
template <class Body>
void parallel_blas_for(int64_t count, int64_t elements, bool large, const Body& body) {
  if (large) return body(0, count);
  const SerialBlas serial;
  parallel_for(count, elements, body);
}

}  // namespace tensor::cpu
