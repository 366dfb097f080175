// Every reduction is an array of states, each of which takes one value from each row. The compiler vectorises across
// the states, so a result does not depend on the width of the vectors.

#include <array>

#include "kernels/math/reducers.h"
#include "kernels/math/running.h"
#include "src/cpu/kernels.h"

namespace tensor::cpu::TENSOR_INSTRUCTION_SET {
namespace {

struct LaneResults {
  char* values[math::kMaxResults];
  ScalarType* dtypes;
  int64_t lane;

  template <class T>
  TENSOR_INLINE void set(int which, T value) const {
    reinterpret_cast<math::Term<T>*>(values[which])[lane] = value;
    dtypes[which] = math::kDtypeOf<math::Term<T>>;
  }
};

template <class State, class T>
struct Loops {
  static void reset(void* states, int64_t lanes, const math::ReduceParameters& parameters) {
    const State initial = State::initial(parameters);
    for (int64_t lane = 0; lane < lanes; ++lane) static_cast<State*>(states)[lane] = initial;
  }

  /// `Lanes` is the number of lanes, or 0 if only `lanes` knows it.
  template <int Count, size_t Lanes>
  TENSOR_INLINE static void push_rows(State* __restrict states, size_t lanes, const Rows& rows, int64_t row) {
    const char* __restrict data = rows.data + row * rows.row_bytes;
    const int64_t row_bytes = Lanes == 0 ? rows.row_bytes : Lanes * sizeof(T);
    const auto per_row = static_cast<uint32_t>(rows.positions_per_row);
    const auto per_lane = static_cast<uint32_t>(rows.positions_per_lane);
    auto position = static_cast<uint32_t>(rows.first_position + row * per_row);
#pragma GCC ivdep
#pragma GCC unroll 1
    for (size_t lane = 0; lane < (Lanes == 0 ? lanes : Lanes); ++lane, position += per_lane) {
#pragma GCC unroll 8
      for (int i = 0; i < Count; ++i) {
        states[lane].push(math::widen(reinterpret_cast<const T*>(data + i * row_bytes)[lane]), position + i * per_row);
      }
    }
  }

  /// Several rows at once share the loading and storing of the states.
  static void push(void* erased, int64_t lanes, const Rows& rows) {
    auto* states = static_cast<State*>(erased);
    int64_t row = 0;
    if (lanes == kLanesAlong && rows.row_bytes == kLanesAlong * sizeof(T)) {
      for (; row + 8 <= rows.count; row += 8) {
        prefetch_ahead(rows.data + row * rows.row_bytes, 8 * kLanesAlong * sizeof(T));
        push_rows<8, kLanesAlong>(states, lanes, rows, row);
      }
    }
    for (; row + 4 <= rows.count; row += 4) push_rows<4, 0>(states, lanes, rows, row);
    for (; row < rows.count; ++row) push_rows<1, 0>(states, lanes, rows, row);
  }

  static void merge(void* __restrict states, const void* __restrict others, int64_t lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      static_cast<State*>(states)[lane].merge(static_cast<const State*>(others)[lane]);
    }
  }

  static void finish(const void* states, int64_t lanes, const math::ReduceParameters& given, WideResults& results) {
    const math::ReduceParameters parameters = given;
    WideResults own = results;
#pragma GCC ivdep
    for (int64_t lane = 0; lane < lanes; ++lane)
      static_cast<const State*>(states)[lane].finish(parameters,
                                                     LaneResults{{own.values[0], own.values[1]}, own.dtypes, lane});
    results = own;
  }
};

template <class Reducer, class T>
constexpr ReduceKernel kernel_for() {
  if constexpr (math::kIsFloat16<T> || !math::contains(Reducer::kDomain, math::kDtypeOf<T>)) {
    return {};
  } else {
    using State = typename Reducer::template State<math::Compute<T>>;
    static_assert(sizeof(State) <= kMaxStateBytes);
    using Own = Loops<State, T>;
    return {sizeof(State), Own::reset, Own::push, Own::merge, Own::finish};
  }
}

template <class Reducer, class... T>
ReduceKernel find(math::TypeList<T...> /*types*/, ScalarType dtype) {
  static constexpr std::array kTable = {kernel_for<Reducer, T>()...};
  return kTable[static_cast<size_t>(dtype)];
}

}  // namespace

ReduceKernel reduce_kernel(int reducer, ScalarType dtype) {
  ReduceKernel kernel{};
  math::with_type_at(math::Reducers(), reducer,
                     [&]<class Reducer>() { kernel = find<Reducer>(math::StoredTypes(), dtype); });
  return kernel;
}

}  // namespace tensor::cpu::TENSOR_INSTRUCTION_SET
