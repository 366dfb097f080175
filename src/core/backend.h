#pragma once

// What a device has to provide. Every call is checked and non-empty, and no input overlaps an output, except that an
// elementwise output may lie exactly on an input.

#include "kernels/math/functions.h"
#include "kernels/math/reducer.h"
#include "kernels/math/sequence.h"
#include "src/core/loop.h"
#include "src/core/memory.h"
#include "tensor/device.h"

namespace tensor {

/// On whose behalf, and where, a back end works. `op` is a string literal, as a fault may name it much later.
struct Site {
  const char* op;
  Device device;
};

/// An elementwise function over a loop whose operand 0 is the output. Inputs convert to `dtype`, and the function's
/// result to the output's dtype.
struct MapCall {
  const math::FunctionInfo& function;
  ScalarType dtype;
  Loop loop;
  /// The value, in the compute type, of each input that is not in memory.
  math::Number numbers[math::kMaxInputs] = {};
  math::Parameters parameters = {};
};

/// A reduction has at most this many kept and this many reduced dimensions, after merging.
inline constexpr int kMaxReduceRank = 8;

/// A reducer that reports a position has one reduced dimension, of at most this size.
inline constexpr int64_t kMaxPositions = int64_t{1} << 29;

/// For each position of `kept`, whose operands are the input and the two results, reduces the input over `reduced`.
/// A result that is not wanted has no address. Only the strides of `reduced` count, not its address.
struct ReduceCall {
  int reducer;
  Loop kept;
  Loop reduced;
  math::ReduceParameters parameters;
};

/// A matrix as BLAS reads it: column by column, or row by row if `transposed`.
struct BlasMatrix {
  char* data;
  int64_t leading_stride;
  bool transposed;
};

/// c = a b, where c is m by n, is not transposed, and is never read.
struct GemmCall {
  ScalarType dtype;
  int64_t m;
  int64_t n;
  int64_t k;
  BlasMatrix a;
  BlasMatrix b;
  BlasMatrix c;
};

class Backend {
 public:
  /// `device` with its index filled in; throws if there is no such device.
  virtual Device resolve(const char* op, Device device) = 0;
  virtual Memory allocate(const Site& site, int64_t bytes) = 0;
  /// Throws unless the device can reach this address.
  virtual void check_address(const Site& site, const void* address) = 0;
  /// Copies bytes. The source or the destination is on this device, and the other on `other`.
  virtual void transfer(const Site& site, Device other, void* destination, const void* source, int64_t bytes) = 0;

  virtual void map(const Site& site, const MapCall& call) = 0;
  virtual void reduce(const Site& site, const ReduceCall& call) = 0;
  /// Fills a dense vector.
  virtual void sequence(const Site& site, const View& output, const math::Sequence& values) = 0;

  /// Whether `gemm` takes this dtype. Every back end takes float32 and float64.
  virtual bool multiplies(ScalarType dtype) const = 0;
  virtual void gemm(const Site& site, const GemmCall& call) = 0;

 protected:
  // The back ends are never destroyed, so tensors with static storage can outlive everything else.
  ~Backend() = default;
};

Backend& cpu_backend();
/// Throws in a build without CUDA.
Backend& cuda_backend();

inline Backend& backend(Device device) { return device.is_cpu() ? cpu_backend() : cuda_backend(); }

inline Device resolve(const char* op, Device device) {
  return device.is_cpu() ? device : cuda_backend().resolve(op, device);
}

/// The error of an integer division whose divisor is 0, worded the same wherever it is found.
[[noreturn]] inline void fail_division_by_zero(const char* op, int64_t dividend) {
  fail(op, "cannot divide the integer ", dividend, " by 0");
}

}  // namespace tensor
