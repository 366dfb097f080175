#pragma once

#include "src/cpu/parallel.h"

namespace tensor::cpu {

/// Keeps BLAS to the calling thread while one of these lives. A BLAS built on OpenMP does that by itself inside a
/// parallel region. OpenBLAS on pthreads would oversubscribe the cores, and print a warning at each call.
class SerialBlas {
 public:
  SerialBlas();
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
  ~SerialBlas();
};

/// `parallel_for`, for a body that calls BLAS or LAPACK.
template <class Body>
void parallel_blas_for(int64_t count, int64_t elements, const Body& body) {
  if (threads_worth_waking(count, elements) < 2) return body(0, count);
  const SerialBlas serial;
  parallel_for(count, elements, body);
}

}  // namespace tensor::cpu
