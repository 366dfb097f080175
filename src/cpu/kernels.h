#pragma once

// The loops in src/cpu/simd are compiled once for each instruction set. They see only dense arrays.

#include "kernels/math/functions.h"
#include "kernels/math/normalise.h"
#include "kernels/math/reducer.h"
#include "src/core/linalg_calls.h"

namespace tensor::cpu {

using ConvertKernel = void (*)(void* output, const void* input, int64_t count);

/// One function for one compute type.
struct MapKernel {
  /// The output may be exactly one of the inputs.
  void (*run)(void* output, const void* const* inputs, int64_t count, const math::Parameters& parameters);
  /// Whether some inputs have no result, and if so the first input of the first such. Null if all have one.
  bool (*find_fault)(const void* const* inputs, int64_t count, int64_t& value);
};

/// Rows of values, one for each of an array of states, and their positions in the reduced dimension.
struct Rows {
  const char* data;
  int64_t row_bytes;
  int64_t count;
  int64_t first_position;
  int64_t positions_per_row;
  int64_t positions_per_lane;
};

inline constexpr int64_t kMaxStateBytes = 48;
/// States that share one result's elements: enough independent vectors to hide the latency of an addition.
inline constexpr int64_t kLanesAlong = 64;

/// One reducer for one compute type, over arrays of `lanes` states.
struct ReduceKernel {
  int64_t state_bytes;
  void (*reset)(void* states, int64_t lanes, const math::ReduceParameters& parameters);
  void (*push)(void* states, int64_t lanes, const Rows& rows);
  void (*merge)(void* states, const void* others, int64_t lanes);
  /// `strides` are the bytes from one lane's results to the next's.
  void (*finish)(const void* states, int64_t lanes, const math::ReduceParameters& parameters, math::Results results,
                 const int64_t* strides);
};

/// For dense lines and parameters of a compute type. `spare` has room for a line, if the kind is log_softmax.
using NormaliseKernel = void (*)(math::Normalisation kind, const math::NormalisedLines& lines, void* spare);

/// Factorises matrices `first` to `last` in one workspace, and returns the first fault.
using FactorKernel = math::Fault (*)(const FactorCall& call, const math::WorkspacePlan& plan, int64_t first,
                                     int64_t last, void* workspace);

struct RandomKernels;

struct Kernels {
  const char* name;
  ConvertKernel (*convert)(ScalarType to, ScalarType from);
  MapKernel (*map)(const math::FunctionInfo& function, ScalarType dtype);
  ReduceKernel (*reduce)(int reducer, ScalarType dtype);
  const RandomKernels& (*random)();
  NormaliseKernel (*normalise)(ScalarType dtype);
  FactorKernel (*factorise)(math::Method method, ScalarType dtype);
};

/// Those for the widest vectors that this CPU has.
const Kernels& kernels();

#define TENSOR_DECLARE_KERNELS(instruction_set)                               \
  namespace instruction_set {                                                 \
  ConvertKernel convert_kernel(ScalarType to, ScalarType from);               \
  MapKernel map_kernel(const math::FunctionInfo& function, ScalarType dtype); \
  ReduceKernel reduce_kernel(int reducer, ScalarType dtype);                  \
  const RandomKernels& random_kernels();                                      \
  NormaliseKernel normalise_kernel(ScalarType dtype);                         \
  FactorKernel factor_kernel(math::Method method, ScalarType dtype);          \
  }

TENSOR_DECLARE_KERNELS(baseline)
TENSOR_DECLARE_KERNELS(avx2)
TENSOR_DECLARE_KERNELS(avx512)

#undef TENSOR_DECLARE_KERNELS

}  // namespace tensor::cpu
