#include "src/ops/generator.h"

#include <array>
#include <cstring>
#include <random>

#include "src/core/capture.h"
#include "src/core/tensor_impl.h"

namespace tensor {

struct detail::GeneratorImpl {
  math::RandomWords state{kDefaultSeed, 0};
  std::mutex state_mutex;
  std::mutex callers_mutex;
};

namespace {

using detail::GeneratorImpl;

/// A saved state, which is little-endian.
struct SavedState {
  static constexpr std::array<char, 4> kMagic = {'T', 'R', 'N', 'G'};
  static constexpr uint32_t kVersion = 1;

  std::array<char, 4> magic = kMagic;
  uint32_t version = kVersion;
  uint64_t seed = 0;
  uint64_t offset = 0;
};
static_assert(sizeof(SavedState) == 24 && std::endian::native == std::endian::little);

/// The CPU's comes first. They have no destructor, so static objects can draw until the end.
constinit std::array<GeneratorImpl, 1 + kMaxGpus> defaults;

GeneratorImpl& default_of(Device resolved) { return defaults[resolved.is_cpu() ? 0 : 1 + resolved.index()]; }

GeneratorImpl& defined_impl(const char* op, const std::shared_ptr<GeneratorImpl>& impl) {
  if (impl == nullptr) fail(op, "the generator is undefined");
  return *impl;
}

math::RandomWords read(GeneratorImpl& generator) {
  const std::scoped_lock lock(generator.state_mutex);
  return generator.state;
}

void write(GeneratorImpl& generator, const math::RandomWords& state) {
  const std::scoped_lock lock(generator.state_mutex);
  generator.state = state;
}

math::RandomWords advance(GeneratorImpl& generator, uint64_t calls) {
  const std::scoped_lock lock(generator.state_mutex);
  return {generator.state.seed, std::exchange(generator.state.subsequence, generator.state.subsequence + calls)};
}

}  // namespace

Generator::Generator(uint64_t seed) : impl_(std::make_shared<GeneratorImpl>()) { impl_->state.seed = seed; }

Generator Generator::clone() const {
  Generator copy(0);
  copy.impl_->state = read(defined_impl("clone", impl_));
  return copy;
}

void Generator::manual_seed(uint64_t seed) const { write(defined_impl("manual_seed", impl_), {seed, 0}); }

uint64_t Generator::seed() const {
  GeneratorImpl& generator = defined_impl("seed", impl_);
  std::random_device entropy;
  const uint64_t seed = std::uniform_int_distribution<uint64_t>()(entropy);
  write(generator, {seed, 0});
  return seed;
}

uint64_t Generator::initial_seed() const { return read(defined_impl("initial_seed", impl_)).seed; }
uint64_t Generator::get_offset() const { return read(defined_impl("get_offset", impl_)).subsequence; }

void Generator::set_offset(uint64_t offset) const {
  const std::scoped_lock lock(defined_impl("set_offset", impl_).state_mutex);
  impl_->state.subsequence = offset;
}

Tensor Generator::get_state() const {
  const math::RandomWords state = read(defined_impl("get_state", impl_));
  const SavedState saved{.seed = state.seed, .offset = state.subsequence};
  Tensor bytes = allocate("get_state", {sizeof(saved)}, kByte, kCPU);
  std::memcpy(bytes.data_ptr(), &saved, sizeof(saved));
  return bytes;
}

void Generator::set_state(const Tensor& state) const {
  constexpr const char* kOp = "set_state";
  GeneratorImpl& generator = defined_impl(kOp, impl_);
  const TensorImpl& given = impl_of(kOp, state);
  if (given.dtype != kByte || given.rank() != 1)
    fail(kOp, "a state is a uint8 vector, not ", given.dtype, " of sizes ", given.sizes());
  SavedState saved{{}, SavedState::kVersion};
  const Tensor start = state.slice(0, 0, sizeof(saved)).cpu().contiguous();
  if (start.numel() > 0) std::memcpy(static_cast<void*>(&saved), start.data_ptr(), start.nbytes());
  if (saved.magic != SavedState::kMagic) fail(kOp, "these bytes are not a state that get_state gave");
  if (saved.version != SavedState::kVersion)
    fail(kOp, "the state has version ", saved.version, ", and this library reads version ", SavedState::kVersion);
  if (given.numel() != sizeof(saved)) fail(kOp, "the state has ", given.numel(), " bytes instead of ", sizeof(saved));
  write(generator, {saved.seed, saved.offset});
}

std::mutex& Generator::mutex() const { return defined_impl("mutex", impl_).callers_mutex; }

Generator default_generator(Device device) {
  // A pointer that owns nothing.
  return detail::Access::wrap({std::shared_ptr<GeneratorImpl>(), &default_of(resolve("default_generator", device))});
}

void manual_seed(uint64_t seed) {
  write(default_of(kCPU), {seed, 0});
  cuda::manual_seed_all(seed);
}

void cuda::manual_seed(uint64_t seed) {
  if (is_available()) default_generator(kCUDA).manual_seed(seed);
}

void cuda::manual_seed_all(uint64_t seed) {
  for (int gpu = 0; gpu < kMaxGpus; ++gpu) write(defaults[1 + gpu], {seed, 0});
}

math::RandomSource take_words(const Site& site, const OptionalGenerator& generator) {
  // A call that is going to be refused draws nothing.
  check_not_tracing(site.op);
  GeneratorImpl& chosen =
      generator && generator->defined() ? *detail::Access::impl(*generator) : default_of(site.device);
  Capture* capture = Capture::active();
  if (capture == nullptr || capture->device() != site.device) return {advance(chosen, 1)};
  // The copy of the handle keeps the generator alive.
  return capture->take_words(site.op, &chosen, [&chosen, generator](uint64_t calls) { return advance(chosen, calls); });
}

}  // namespace tensor
