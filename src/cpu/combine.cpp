// Scatters that reduce. Each slot's values meet in a wide state, which is rounded into the table once. Where the picks
// are many for their slots there is a state for every slot; otherwise they are sorted by slot first.

#include "src/cpu/backend.h"
#include "src/cpu/combine_dense.h"
#include "src/cpu/combine_lines.h"
#include "src/cpu/combine_sorted.h"

namespace tensor::cpu {
namespace {

/// Threads can share so many picks of one line only if each counts in a table of its own.
bool is_histogram(const ScatterCall& call) {
  constexpr int64_t kFewestTables = 8;
  return call.lines.numel() == 1 && get_num_threads() > 1 &&
         call.picks.size / kFewestTables >= std::max(kSlotsPerPick * call.axis.size, kElementsPerTask);
}

}  // namespace

void CpuBackend::scatter(const Site& site, const ScatterCall& call) {
  if (call.lines.data[kValues] == nullptr) {
    ScatterCall in_memory = call;
    in_memory.lines.data[kValues] = reinterpret_cast<char*>(&in_memory.number);
    return scatter(site, in_memory);
  }
  const ScalarType dtype = call.lines.dtypes[kTable];
  if (call.combine == math::Combine::kSum && isIntegralType(dtype, /*include_bool=*/false) && !is_histogram(call))
    return add_integers(site.op, call);
  if (const LineCombiner by_lines(site, call); by_lines.suits()) return by_lines.run();
  math::with_type_at(math::Combiners(), static_cast<int>(call.combine), [&]<class Running>() {
    if constexpr (std::is_same_v<Running, math::Latest>) {
      assign(site.op, call);
    } else {
      with_running_type(dtype, [&]<class T>() {
        const DenseCombiner<Running, T> dense(site, call);
        dense.suits() ? dense.run() : SortedCombiner<Running, T>(site, call).run();
      });
    }
  });
}

}  // namespace tensor::cpu
