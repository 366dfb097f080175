#pragma once

#include "tensor/generator.h"
#include "tensor/operand.h"

// Random tensors. A value depends on the generator's state and on its logical position, and on nothing else.
// An invalid number is refused, and an invalid element of a parameter tensor is a fault.
namespace tensor {

/// Floats from `from` to below `to`.
TENSOR_API Tensor& uniform_(Tensor& self, double from = 0, double to = 1, const OptionalGenerator& generator = {});
/// Normal floats.
TENSOR_API Tensor& normal_(Tensor& self, double mean = 0, double std = 1, const OptionalGenerator& generator = {});
/// Positive floats whose logarithm is normal with this mean and standard deviation.
TENSOR_API Tensor& log_normal_(Tensor& self, double mean = 1, double std = 2, const OptionalGenerator& generator = {});
/// Positive floats whose mean is 1 / `rate`.
TENSOR_API Tensor& exponential_(Tensor& self, double rate = 1, const OptionalGenerator& generator = {});
/// Cauchy floats, half of which are within `sigma` of the median.
TENSOR_API Tensor& cauchy_(Tensor& self, double median = 0, double sigma = 1, const OptionalGenerator& generator = {});
/// The number of trials up to the first success, or the dtype's greatest value if that is less.
TENSOR_API Tensor& geometric_(Tensor& self, double p, const OptionalGenerator& generator = {});
/// 1 with probability `p`, a number or floats that broadcast to `self`, and otherwise 0.
TENSOR_API Tensor& bernoulli_(Tensor& self, const Operand& p = 0.5, const OptionalGenerator& generator = {});
/// Integers from `from` to below `to`. Without `to`, they go as far as the dtype holds every integer, except
/// that from INT64_MIN they cover all of int64.
TENSOR_API Tensor& random_(Tensor& self, int64_t from, std::optional<int64_t> to,
                           const OptionalGenerator& generator = {});

/// Normal floats with the broadcast sizes of `mean` and `std`, and the dtype of the first that is a tensor.
TENSOR_API Tensor normal(const Operand& mean, const Operand& std = 1, const OptionalGenerator& generator = {});
TENSOR_API Tensor& normal_out(Tensor& out, const Operand& mean, const Operand& std = 1,
                              const OptionalGenerator& generator = {});
/// The same with given sizes.
TENSOR_API Tensor normal(double mean, double std, IntArrayRef sizes, const OptionalGenerator& generator = {},
                         const TensorOptions& options = {});
TENSOR_API Tensor& normal_out(Tensor& out, double mean, double std, IntArrayRef sizes,
                              const OptionalGenerator& generator = {});

/// 1 with each probability in `self`. An `out` may have any dtype.
TENSOR_API Tensor bernoulli(const Tensor& self, const OptionalGenerator& generator = {});
TENSOR_API Tensor& bernoulli_out(Tensor& out, const Tensor& self, const OptionalGenerator& generator = {});
/// `bernoulli_` on a new tensor like `self`.
TENSOR_API Tensor bernoulli(const Tensor& self, double p, const OptionalGenerator& generator = {});
TENSOR_API Tensor bernoulli(const Tensor& self, const Tensor& p, const OptionalGenerator& generator = {});
TENSOR_API Tensor& bernoulli_out(Tensor& out, const Tensor& self, double p, const OptionalGenerator& generator = {});
TENSOR_API Tensor& bernoulli_out(Tensor& out, const Tensor& self, const Tensor& p,
                                 const OptionalGenerator& generator = {});

/// Floats from 0 to below 1.
TENSOR_API Tensor rand(IntArrayRef sizes, const TensorOptions& options = {});
TENSOR_API Tensor rand(IntArrayRef sizes, const OptionalGenerator& generator, const TensorOptions& options = {});
TENSOR_API Tensor& rand_out(Tensor& out, IntArrayRef sizes, const OptionalGenerator& generator = {});
TENSOR_API Tensor rand_like(const Tensor& self, const TensorOptions& options = {},
                            std::optional<MemoryFormat> format = {});
TENSOR_API Tensor rand_like(const Tensor& self, const OptionalGenerator& generator, const TensorOptions& options = {},
                            std::optional<MemoryFormat> format = {});

/// Standard normal floats.
TENSOR_API Tensor randn(IntArrayRef sizes, const TensorOptions& options = {});
TENSOR_API Tensor randn(IntArrayRef sizes, const OptionalGenerator& generator, const TensorOptions& options = {});
TENSOR_API Tensor& randn_out(Tensor& out, IntArrayRef sizes, const OptionalGenerator& generator = {});
TENSOR_API Tensor randn_like(const Tensor& self, const TensorOptions& options = {},
                             std::optional<MemoryFormat> format = {});
TENSOR_API Tensor randn_like(const Tensor& self, const OptionalGenerator& generator, const TensorOptions& options = {},
                             std::optional<MemoryFormat> format = {});

/// Integers from `low`, or 0, to below `high`. Options without a dtype mean the default dtype, as in libtorch.
TENSOR_API Tensor randint(int64_t high, IntArrayRef sizes, const TensorOptions& options = kLong);
TENSOR_API Tensor randint(int64_t high, IntArrayRef sizes, const OptionalGenerator& generator,
                          const TensorOptions& options = kLong);
TENSOR_API Tensor randint(int64_t low, int64_t high, IntArrayRef sizes, const TensorOptions& options = kLong);
TENSOR_API Tensor randint(int64_t low, int64_t high, IntArrayRef sizes, const OptionalGenerator& generator,
                          const TensorOptions& options = kLong);
TENSOR_API Tensor& randint_out(Tensor& out, int64_t high, IntArrayRef sizes, const OptionalGenerator& generator = {});
TENSOR_API Tensor& randint_out(Tensor& out, int64_t low, int64_t high, IntArrayRef sizes,
                               const OptionalGenerator& generator = {});
TENSOR_API Tensor randint_like(const Tensor& self, int64_t high, const TensorOptions& options = {},
                               std::optional<MemoryFormat> format = {});
TENSOR_API Tensor randint_like(const Tensor& self, int64_t high, const OptionalGenerator& generator,
                               const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});
TENSOR_API Tensor randint_like(const Tensor& self, int64_t low, int64_t high, const TensorOptions& options = {},
                               std::optional<MemoryFormat> format = {});
TENSOR_API Tensor randint_like(const Tensor& self, int64_t low, int64_t high, const OptionalGenerator& generator,
                               const TensorOptions& options = {}, std::optional<MemoryFormat> format = {});

/// The integers below `n` in a random order. The dtype has to hold them all.
TENSOR_API Tensor randperm(int64_t n, const TensorOptions& options = kLong);
TENSOR_API Tensor randperm(int64_t n, const OptionalGenerator& generator, const TensorOptions& options = kLong);
TENSOR_API Tensor& randperm_out(Tensor& out, int64_t n, const OptionalGenerator& generator = {});

namespace detail {

template <class Self>
class RandomMethods : public Methods<Self, RandomMethods<Self>> {
  TENSOR_METHODS_OF(RandomMethods)
  Self& uniform_(double from = 0, double to = 1, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(uniform_, target(), from, to, generator);
  }
  Self& normal_(double mean = 0, double std = 1, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(normal_, target(), mean, std, generator);
  }
  Self& log_normal_(double mean = 1, double std = 2, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(log_normal_, target(), mean, std, generator);
  }
  Self& exponential_(double rate = 1, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(exponential_, target(), rate, generator);
  }
  Self& cauchy_(double median = 0, double sigma = 1, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(cauchy_, target(), median, sigma, generator);
  }
  Self& geometric_(double p, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(geometric_, target(), p, generator);
  }
  Self& bernoulli_(const Operand& p = 0.5, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(bernoulli_, target(), p, generator);
  }
  Self bernoulli(const OptionalGenerator& generator = {}) const { TENSOR_FORWARD(bernoulli, self(), generator); }
  Self bernoulli(double p, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(bernoulli, self(), p, generator);
  }
  Self& random_(int64_t from, std::optional<int64_t> to, const OptionalGenerator& generator = {}) const {
    TENSOR_FORWARD(random_, target(), from, to, generator);
  }
  Self& random_(int64_t to, const OptionalGenerator& generator = {}) const { return random_(0, to, generator); }
  Self& random_(const OptionalGenerator& generator = {}) const {
    return random_(0, std::optional<int64_t>(), generator);
  }
};

}  // namespace detail
}  // namespace tensor
