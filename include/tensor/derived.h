#pragma once

#include <optional>
#include <vector>

#include "tensor/generator.h"
#include "tensor/operand.h"

// The rarer forms that ATen derives from other operations. Each is the operation of the same name, with a fresh tensor
// in place of `self` or its result copied to `out`.
namespace tensor {

using OptionalFormat = std::optional<MemoryFormat>;

/// These take their dtype and device from `out`, and the `empty` ones leave its elements unspecified.
TENSOR_API Tensor& empty_out(Tensor& out, IntArrayRef sizes, OptionalFormat format = {});
TENSOR_API Tensor& empty_strided_out(Tensor& out, IntArrayRef sizes, IntArrayRef strides);
TENSOR_API Tensor& scalar_tensor_out(Tensor& out, const Scalar& value);
TENSOR_API Tensor& empty_like_out(Tensor& out, const Tensor& self, OptionalFormat format = {});
TENSOR_API Tensor& zeros_like_out(Tensor& out, const Tensor& self, OptionalFormat format = {});
TENSOR_API Tensor& ones_like_out(Tensor& out, const Tensor& self, OptionalFormat format = {});
TENSOR_API Tensor& full_like_out(Tensor& out, const Tensor& self, const Scalar& value, OptionalFormat format = {});
TENSOR_API Tensor& new_empty_out(Tensor& out, const Tensor& self, IntArrayRef sizes);
TENSOR_API Tensor& new_empty_strided_out(Tensor& out, const Tensor& self, IntArrayRef sizes, IntArrayRef strides);
TENSOR_API Tensor& new_zeros_out(Tensor& out, const Tensor& self, IntArrayRef sizes);
TENSOR_API Tensor& new_ones_out(Tensor& out, const Tensor& self, IntArrayRef sizes);
TENSOR_API Tensor& new_full_out(Tensor& out, const Tensor& self, IntArrayRef sizes, const Scalar& value);
TENSOR_API Tensor& rand_like_out(Tensor& out, const Tensor& self, OptionalFormat format = {});
TENSOR_API Tensor& rand_like_out(Tensor& out, const Tensor& self, const OptionalGenerator& generator,
                                 OptionalFormat format = {});
TENSOR_API Tensor& randn_like_out(Tensor& out, const Tensor& self, OptionalFormat format = {});
TENSOR_API Tensor& randn_like_out(Tensor& out, const Tensor& self, const OptionalGenerator& generator,
                                  OptionalFormat format = {});
TENSOR_API Tensor& randint_like_out(Tensor& out, const Tensor& self, const Operand& high, OptionalFormat format = {});
TENSOR_API Tensor& randint_like_out(Tensor& out, const Tensor& self, const Operand& high,
                                    const OptionalGenerator& generator, OptionalFormat format = {});
TENSOR_API Tensor& randint_like_out(Tensor& out, const Tensor& self, int64_t low, int64_t high,
                                    OptionalFormat format = {});
TENSOR_API Tensor& randint_like_out(Tensor& out, const Tensor& self, int64_t low, int64_t high,
                                    const OptionalGenerator& generator, OptionalFormat format = {});

/// These take a number from a 0-dimensional tensor, which waits for a GPU.
TENSOR_API Tensor linspace(const Operand& start, detail::Spelled<Tensor> end, int64_t steps,
                           const TensorOptions& options = {});
TENSOR_API Tensor linspace(detail::Spelled<Tensor> start, const Scalar& end, int64_t steps,
                           const TensorOptions& options = {});
TENSOR_API Tensor& linspace_out(Tensor& out, const Operand& start, detail::Spelled<Tensor> end, int64_t steps);
TENSOR_API Tensor& linspace_out(Tensor& out, detail::Spelled<Tensor> start, const Scalar& end, int64_t steps);
TENSOR_API Tensor randint_like(const Tensor& self, const Tensor& high, const TensorOptions& options = {},
                               OptionalFormat format = {});
TENSOR_API Tensor randint_like(const Tensor& self, const Tensor& high, const OptionalGenerator& generator,
                               const TensorOptions& options = {}, OptionalFormat format = {});

/// Declares `name` and `name_out` with the same further parameters.
#define TENSOR_DERIVED(name, ...)                                        \
  TENSOR_API Tensor name(const Tensor& self __VA_OPT__(, ) __VA_ARGS__); \
  TENSOR_API Tensor& name##_out(Tensor& out, const Tensor& self __VA_OPT__(, ) __VA_ARGS__)

/// These fill a fresh tensor like `self`. They are called as `tensor::copy` and so on: this namespace only keeps such
/// common names from argument-dependent lookup, where they would meet a program's own.
namespace functional {

TENSOR_DERIVED(zero);
TENSOR_DERIVED(fill, const Operand& value);
TENSOR_DERIVED(copy, const Tensor& source, bool non_blocking = false);
TENSOR_DERIVED(uniform, double from = 0, double to = 1, const OptionalGenerator& generator = {});
TENSOR_DERIVED(log_normal, double mean = 1, double std = 2, const OptionalGenerator& generator = {});
TENSOR_DERIVED(exponential, double rate = 1, const OptionalGenerator& generator = {});
TENSOR_DERIVED(cauchy, double median = 0, double sigma = 1, const OptionalGenerator& generator = {});
TENSOR_DERIVED(geometric, double p, const OptionalGenerator& generator = {});
TENSOR_DERIVED(random, int64_t from, std::optional<int64_t> to, const OptionalGenerator& generator = {});
TENSOR_DERIVED(random, int64_t to, const OptionalGenerator& generator = {});
TENSOR_DERIVED(random, const OptionalGenerator& generator = {});
/// The fresh form of `normal_`, as `normal` means something else.
TENSOR_DERIVED(normal_functional, double mean = 0, double std = 1, const OptionalGenerator& generator = {});

}  // namespace functional
using namespace functional;

/// A template, so that `normal_out(out, mean, 1, {})` keeps `{}` for its generator.
template <class Number>
  requires std::is_arithmetic_v<Number>
Tensor& normal_out(Tensor& out, detail::Spelled<Tensor> self, double mean, Number std,
                   const OptionalGenerator& generator = {}) {
  return normal_functional_out(out, self.value, mean, std, generator);
}

#undef TENSOR_DERIVED

TENSOR_API Tensor& clone_out(Tensor& out, const Tensor& self, OptionalFormat format = {});
TENSOR_API Tensor& flip_out(Tensor& out, const Tensor& self, IntArrayRef dims);
TENSOR_API Tensor& repeat_out(Tensor& out, const Tensor& self, IntArrayRef repeats);
TENSOR_API Tensor& roll_out(Tensor& out, const Tensor& self, IntArrayRef shifts, IntArrayRef dims = {});
TENSOR_API Tensor& isnan_out(Tensor& out, const Tensor& self);
TENSOR_API Tensor& isinf_out(Tensor& out, const Tensor& self);
TENSOR_API Tensor& trace_out(Tensor& out, const Tensor& self);
TENSOR_API Tensor& dist_out(Tensor& out, const Tensor& a, const Tensor& b, const Scalar& p = 2);

/// The methods of the same names.
TENSOR_API const Tensor& as_strided_(const Tensor& self, IntArrayRef sizes, IntArrayRef strides,
                                     std::optional<int64_t> storage_offset = {});
/// Whether the two have the same sizes.
TENSOR_API bool is_same_size(const Tensor& a, const Tensor& b);

/// The columns of `nonzero`: one vector of coordinates for each dimension.
TENSOR_API std::vector<Tensor> where(const Tensor& condition);

}  // namespace tensor
