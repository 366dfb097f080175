#include "tests/support/devices.h"

#include <cstdlib>
#include <string_view>

namespace tensor::test {

Device require_cuda() {
  if (!cuda::is_available()) {
    const char* required = std::getenv("TENSOR_REQUIRE_CUDA");
    if (required != nullptr && std::string_view(required) == "1")
      FAIL("TENSOR_REQUIRE_CUDA is set, but there is no GPU");
    SKIP("there is no GPU");
  }
  return {kCUDA, 0};
}

void wait_for(Device device) {
  if (device.is_cuda()) cuda::synchronize(device.index());
}

}  // namespace tensor::test
