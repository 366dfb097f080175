#include "src/cpu/serial_blas.h"

#include <mutex>

// Null with any other BLAS.
extern "C" {
[[gnu::weak]] int openblas_get_parallel();
[[gnu::weak]] int openblas_get_num_threads();
[[gnu::weak]] void openblas_set_num_threads(int count);
}

namespace tensor::cpu {
namespace {

bool has_own_threads() {
  constexpr int kPthreads = 1;
  return openblas_get_parallel != nullptr && openblas_get_parallel() == kPthreads;
}

/// OpenBLAS has one setting for the whole process, so the last to leave restores it.
std::mutex mutex;
int holders = 0;
int usual_threads = 1;

}  // namespace

SerialBlas::SerialBlas() {
  const std::scoped_lock lock(mutex);
  if (holders++ > 0 || !has_own_threads()) return;
  usual_threads = openblas_get_num_threads();
  openblas_set_num_threads(1);
}

SerialBlas::~SerialBlas() {
  const std::scoped_lock lock(mutex);
  if (--holders == 0 && has_own_threads()) openblas_set_num_threads(usual_threads);
}

}  // namespace tensor::cpu
