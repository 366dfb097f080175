#include "src/cuda/shared_library.h"

#include "tests/support/devices.h"

namespace tensor::test {

TEST_CASE("a library or an entry point that is missing is an error", "[linalg]") {
  CHECK_REFUSED(cuda::SharedLibrary("linalg_inv", "libabsent.so.12"),
                "linalg_inv: needs libabsent.so.12 from the CUDA Toolkit on LD_LIBRARY_PATH");
  const cuda::SharedLibrary library("linalg_inv", "libm.so.6");
  double (*entry)(double) = nullptr;
  library.find("cbrt", entry);
  CHECK(entry(8) == 2);
  CHECK_REFUSED(library.find("absent", entry), "libm.so.6 is too old: it lacks absent");
}

}  // namespace tensor::test
