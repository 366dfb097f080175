#pragma once

// What a device has to provide. Every call is checked and non-empty, and no input overlaps an output, except that an
// elementwise output may lie exactly on an input.

#include "kernels/math/functions.h"
#include "kernels/math/normalise.h"
#include "kernels/math/pool.h"
#include "kernels/math/reducer.h"
#include "kernels/math/sequence.h"
#include "src/core/fault.h"
#include "src/core/index_calls.h"
#include "src/core/join_call.h"
#include "src/core/linalg_calls.h"
#include "src/core/loop.h"
#include "src/core/memory.h"
#include "src/core/product_calls.h"
#include "src/core/program.h"
#include "src/core/random_calls.h"
#include "src/core/sort_calls.h"
#include "src/core/tracing.h"
#include "tensor/device.h"
#include "tensor/stream.h"

namespace tensor {

/// On whose behalf, and where, a back end works. `op` is a string literal, as a fault may name it much later.
struct Site {
  const char* op;
  Device device;
  /// One bit for each other GPU whose memory the work uses.
  uint64_t peers = 0;
};

/// As many as `Site::peers` has bits.
inline constexpr int kMaxGpus = 64;

/// An elementwise function over a loop whose operand 0 is the output. Inputs convert to `dtype`, and the function's
/// result to the output's dtype.
struct MapCall {
  /// As an aggregate, it would have GCC clear the whole loop first, which takes a tenth of a small call.
  MapCall(const math::FunctionInfo& applied, ScalarType converted, ArrayRef<View> operands, IntArrayRef sizes)
      : function(applied), dtype(converted), loop(plan_loop(sizes, operands)) {}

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

/// For each position of `kept`, whose operands are the inputs and the two results, reduces over `reduced`, whose
/// operands are the inputs. A result that is not wanted has no address. Only the strides of `reduced` count, not its
/// addresses.
template <int Capacity>
struct BasicReduceCall {
  int reducer;
  BasicLoop<Capacity> kept;
  BasicLoop<Capacity> reduced;
  math::ReduceParameters parameters;
  /// The input whose strides ordered the loops.
  int lead = 0;

  int inputs() const { return reduced.operands; }
};

/// Has one input.
using ReduceCall = BasicReduceCall<kMaxOperands>;
using FusedReduceCall = BasicReduceCall<kMaxFusedOperands>;

/// A scan along the middle dimension of `sizes`. The results are dense, and the values may lie exactly on the input.
/// Their dtype is a float, or an integer that the back end scans. The input has it too, or both are integers.
struct ScanCall {
  math::Scan scan;
  int64_t sizes[3];
  const char* input;
  ScalarType input_dtype;
  /// In bytes.
  int64_t input_strides[3];
  char* values;
  ScalarType dtype;
  /// int64, for the scans that give them.
  char* positions;
};

class Backend {
 public:
  /// `device` with its index filled in; throws if there is no such device.
  virtual Device resolve(const char* op, Device device) = 0;
  virtual Memory allocate(const Site& site, int64_t bytes) = 0;
  /// Throws unless the device can reach this address.
  virtual void check_address(const Site& site, const void* address) = 0;
  /// Copies bytes that this device can reach. A GPU only queues that, unless the host's side is not pinned.
  virtual void copy_bytes(const Site& site, void* destination, const void* source, int64_t bytes) = 0;

  virtual void map(const Site& site, const MapCall& call) = 0;
  virtual void reduce(const Site& site, const ReduceCall& call) = 0;
  /// The loop's operands are the program's outputs and then its inputs.
  virtual void map_fused(const Site& site, const Program& program, const FusedLoop& loop) = 0;
  /// Reduces the one output of a program that has inputs.
  virtual void reduce_fused(const Site& site, const Program& program, const FusedReduceCall& call) = 0;
  /// Fills a dense vector.
  virtual void sequence(const Site& site, const View& output, const math::Sequence& values) = 0;
  /// Whether `scan` takes integers of under 32 bits, and bools.
  virtual bool scans_narrow_integers() const = 0;
  virtual void scan(const Site& site, const ScanCall& call) = 0;
  virtual void join(const Site& site, const JoinCall& call) = 0;

  /// A value whose index is out of range becomes 0.
  virtual void gather(const Site& site, const IndexCall& call) = 0;
  virtual void scatter(const Site& site, const ScatterCall& call) = 0;
  virtual void locate(const Site& site, const LocateCall& call) = 0;
  /// Reads a dense vector of bools. Counting them waits for a GPU.
  virtual Selection survey(const Site& site, const char* mask, int64_t size, bool counts) = 0;
  virtual void compact(const Site& site, const Selection& selection, const CompactCall& call) = 0;
  /// Returns how many elements stay, and so waits for a GPU.
  virtual int64_t drop_repeats(const Site& site, const RepeatsCall& call) = 0;
  virtual void number_runs(const Site& site, const RunsCall& call) = 0;

  virtual SortReach sort_reach(int64_t length, int64_t numel) const = 0;
  virtual void sort(const Site& site, const SortCall& call) = 0;
  virtual void search(const Site& site, const SearchCall& call) = 0;

  virtual void draw(const Site& site, const DrawCall& call) = 0;
  virtual void shuffle(const Site& site, const ShuffleCall& call) = 0;
  virtual void choose(const Site& site, const ChoiceCall& call) = 0;
  /// Draws without replacement, as a race of float times would, if it has a quicker way than to store and sort them.
  virtual bool try_race(const Site& /*site*/, const ChoiceCall& /*call*/) { return false; }
  virtual void check_races(const Site& site, const RaceResults& races) = 0;
  virtual void sample_tokens(const Site& site, const TokenCall& call) = 0;

  /// For floats. Other products always go to `multiply`.
  virtual ProductRoute route(const ProductCall& call) const = 0;
  virtual void multiply(const Site& site, const ProductCall& call) = 0;
  /// Returns false, having done nothing, if the call has an addend that BLAS cannot add.
  virtual bool gemm(const Site& site, const GemmCall& call) = 0;
  /// Each row of a batch of 1 by 3 matrices becomes the cross product of the factors' rows.
  virtual void cross(const Site& site, const ProductCall& call) = 0;
  virtual void band(const Site& site, const BandCall& call) = 0;
  virtual void normalise(const Site& site, math::Normalisation kind, ScalarType dtype,
                         const math::NormalisedLines& lines) = 0;
  virtual void pool(const Site& site, ScalarType dtype, const math::Pooling& pooling) = 0;
  virtual Solvers& solvers() = 0;

 protected:
  // The back ends are never destroyed, so tensors with static storage can outlive everything else.
  ~Backend() = default;
};

/// What a device with memory and streams of its own adds. Work goes to the current stream of the site's GPU.
class GpuBackend : public Backend {
 public:
  /// Queues a copy to another GPU, ordered against the work of both.
  virtual void send(const Site& site, Device target, void* destination, const void* source, int64_t bytes) = 0;
  /// Adds `peer` to the site, if peer access to it is on.
  virtual bool admit_peer(Site& site, Device peer) = 0;
  /// Host memory that every GPU can reach.
  virtual Memory allocate_pinned(const Site& site, int64_t bytes) = 0;
  /// Keeps pinned memory from reuse until the work queued so far is done.
  virtual void hold(const Site& site, const Memory& pinned) = 0;
  /// Memory of another library's. `give_back(owner)` is called when it is released, once the `lender`'s stream, or else
  /// the host, has been made to wait for the work queued on it.
  virtual Memory borrow(const Site& site, void* data, void* owner, Memory::Release give_back,
                        const std::optional<cuda::Stream>& lender) = 0;
  /// CUDA's own number for a GPU.
  virtual int ordinal_of(Device device) = 0;
  /// Waits for the work queued so far, and throws any fault in it.
  virtual void wait(const Site& site) = 0;

 protected:
  ~GpuBackend() = default;
};

/// Throws inside a NoWaitGuard, or while this thread captures a graph.
void check_may_wait(const char* op);

Backend& cpu_backend();
/// Throws in a build without CUDA.
GpuBackend& cuda_backend();

inline Backend& backend(const Site& site) {
  check_not_tracing(site.op);
  return site.device.is_cpu() ? cpu_backend() : cuda_backend();
}

inline Device resolve(const char* op, Device device) {
  return device.is_cpu() ? device : cuda_backend().resolve(op, device);
}

}  // namespace tensor
