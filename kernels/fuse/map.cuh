#pragma once

// A program as the work of a thread in the strided and tiled loops. Each operand's dtype is compiled in, and whether
// it moves as vectors is chosen at run time, so one kernel serves all sizes and strides.

#include "kernels/elementwise/mover.cuh"
#include "kernels/elementwise/strided.cuh"
#include "kernels/elementwise/tiled.cuh"
#include "kernels/fuse/step.cuh"

namespace tensor::kernels {

template <class Program, bool ReadsShared>
class FusedMap {
  using Inputs = typename Program::Inputs;
  using Outputs = typename Program::Outputs;

 public:
  static constexpr int kOutputs = Outputs::kCount;
  static constexpr int kOperands = kOutputs + Inputs::kCount;

  TENSOR_INLINE static void run(const FusedArguments<Program::kNumbers>& arguments, const PacketOperand* operands,
                                char* const (&first)[kOperands], int count) {
    typename Inputs::template Each<Pack, kWidth> packs[kPacks];
    Inputs::for_each([&]<size_t I, class T>() {
      const PacketOperand& input = operands[kOutputs + I];
      const char* start = first[kOutputs + I];
      const auto packet = input.element_step == 0 ? Mover::template load_repeated<T>(input, start, count)
                                                  : Mover::template load<T, ReadsShared>(input, start, count);
#pragma unroll
      for (int k = 0; k < kPacks; ++k) get<I>(packs[k]) = packet.packs[k];
    });
    for_each_held<Program::kCostly>(packs, [&](int k, const auto& inputs) {
      const auto lane = [&](int i) {
        return Program::run(Steps<Program::kNumbers>{arguments, k * kWidth + i < count}, inputs, i);
      };
      decltype(lane(0)) results[kWidth];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) results[i] = lane(i);
      Outputs::for_each([&]<size_t I, class T>() {
        Mover::store(as_if_varying(operands[I]), first[I], count, k,
                     Pack<T, kWidth>::from([&](int i) { return get<I>(results[i]); }));
      });
    });
  }

 private:
  using Mover = PacketMover<planned_element_bytes(Inputs::kSizes | Outputs::kSizes, Inputs::kAllBytes)>;
  static constexpr int kWidth = Mover::kWidth;
  static constexpr int kPacks = Mover::kPacks;

  /// A compiler that knew an output's access to be the same for all packs would copy the program for each access.
  TENSOR_INLINE static PacketOperand as_if_varying(PacketOperand output) {
    auto access = static_cast<int>(output.access);
    asm volatile("" : "+r"(access));
    output.access = static_cast<Access>(access);
    return output;
  }
};

template <class Program, int Capacity>
TENSOR_INLINE void run_fused(const BasicStridedLayout<Capacity>& layout,
                             const FusedArguments<Program::kNumbers>& arguments) {
  map_packet<FusedMap<Program, /*ReadsShared=*/false>>(layout, arguments);
}

template <class Program, int Capacity>
TENSOR_INLINE void run_fused(const BasicTiledLayout<Capacity>& layout,
                             const FusedArguments<Program::kNumbers>& arguments) {
  map_tile<FusedMap<Program, /*ReadsShared=*/true>>(layout, arguments, [](int /*operand*/) { return 0; });
}

}  // namespace tensor::kernels
