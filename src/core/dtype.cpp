#include "tensor/dtype.h"

#include <array>
#include <atomic>

#include "src/core/fail.h"

namespace tensor {
namespace {

std::atomic<ScalarType> default_dtype{kFloat};

}  // namespace

ScalarType get_default_dtype() { return default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(ScalarType dtype) {
  if (!isFloatingType(dtype) || dtype > kDouble) fail("set_default_dtype", dtype, " is not a float type");
  default_dtype.store(dtype, std::memory_order_relaxed);
}

const char* toString(ScalarType dtype) {
  static constexpr std::array kNames = {"bool",  "uint8",   "int8",     "int16",   "int32",
                                        "int64", "float16", "bfloat16", "float32", "float64"};
  const auto index = static_cast<uint8_t>(dtype);
  return index < kNames.size() ? kNames[index] : "an unknown dtype";
}

std::ostream& operator<<(std::ostream& stream, ScalarType dtype) { return stream << toString(dtype); }

}  // namespace tensor
