#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "tensor/tensor_base.h"

namespace tensor {

namespace detail {
struct GeneratorImpl;
}

/// A shared handle on a seed and an offset, the number of calls that have drawn since seeding. It serves any device,
/// with the same values on each, and any number of threads.
class TENSOR_API Generator {
 public:
  /// An undefined handle. Given to an operation, it stands for the default generator.
  Generator() = default;
  explicit Generator(uint64_t seed);

  bool defined() const { return impl_ != nullptr; }
  /// Whether both are handles on one generator.
  bool operator==(const Generator& other) const = default;
  /// A separate generator in the same state.
  Generator clone() const;

  /// Starts again from `seed`, at offset 0.
  void manual_seed(uint64_t seed) const;
  void set_current_seed(uint64_t seed) const { manual_seed(seed); }
  /// The same with a seed from the operating system, which it returns.
  uint64_t seed() const;
  uint64_t initial_seed() const;
  uint64_t current_seed() const { return initial_seed(); }

  uint64_t get_offset() const;
  void set_offset(uint64_t offset) const;

  /// The seed and the offset as a uint8 vector on the CPU, which every later version of the library accepts.
  Tensor get_state() const;
  void set_state(const Tensor& state) const;

  /// For code that locks a generator, as libtorch asks. The library neither needs nor takes this lock.
  std::mutex& mutex() const;

 private:
  friend struct detail::Access;

  std::shared_ptr<detail::GeneratorImpl> impl_;
};

/// An operation's generator, by default that of its device.
using OptionalGenerator = std::optional<Generator>;

/// The seed of every default generator when a program starts.
inline constexpr uint64_t kDefaultSeed = 0;

/// Each device has one of its own.
TENSOR_API Generator default_generator(Device device = kCPU);

/// Seeds the default generators of the CPU and of all GPUs, without starting CUDA.
TENSOR_API void manual_seed(uint64_t seed);

/// The seed of a device's default generator.
inline uint64_t initial_seed(Device device = kCPU) { return default_generator(device).initial_seed(); }

namespace cuda {

/// Seeds the default generator of the current GPU, if there is one.
TENSOR_API void manual_seed(uint64_t seed);
/// Seeds those of all GPUs.
TENSOR_API void manual_seed_all(uint64_t seed);

}  // namespace cuda
}  // namespace tensor
