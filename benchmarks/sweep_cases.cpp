// Seeded random cases over every family, with no targets. Each name holds all that makes its case, so a loss can be
// looked at alone: sweep/NUMBER_OPERATION_DTYPE_SIZES_LAYOUTS_DIMENSION.

#include <cmath>

#include "benchmarks/operations.h"

namespace bench {
namespace {

constexpr int kCasesForEachOperation = 9;
constexpr double kFewestElements = 1e3;

/// A third of the shapes end in an extent of 1 to 7.
Sizes draw_sizes(double elements, Random& random) {
  const auto fraction = [&] { return std::ldexp(static_cast<double>(random() >> 11), -53); };
  Sizes sizes(1 + random() % 5);
  size_t open = sizes.size();
  if (open > 1 && random() % 3 == 0)
    elements /= static_cast<double>(sizes[--open] = 1 + static_cast<int64_t>(random() % 7));
  for (size_t dim = 0; dim < open; ++dim) {
    const double share = dim + 1 == open ? 1 : (0.4 + 1.2 * fraction()) / static_cast<double>(open - dim);
    sizes[dim] = std::max<int64_t>(std::llround(std::pow(elements, share)), 2);
    elements /= static_cast<double>(sizes[dim]);
  }
  return sizes;
}

std::string name_of(int number, const Operation& operation, const Draw& draw) {
  std::string name = "sweep/" + std::to_string(number) + "_" + operation.name + "_" + draw.dtype.name;
  for (const int64_t& size : draw.sizes)
    name.append(&size == draw.sizes.data() ? "_" : "x").append(std::to_string(size));
  name += {'_', static_cast<char>(draw.layouts[0]), static_cast<char>(draw.layouts[1])};
  return name + "_dim" + std::to_string(draw.dim) + (draw.skewed ? "_skewed" : "");
}

}  // namespace

void add_sweep_cases() {
  constexpr Layout kLayouts[] = {Layout::kDense, Layout::kDense, Layout::kPermuted, Layout::kHoled, Layout::kBroadcast};
  const double scale = device().is_cuda() ? 1 : kCpuScale;
  Random random(1);
  int number = 0;
  for (const Operation& operation : kOperations) {
    for (int step = 0; step < kCasesForEachOperation; ++step) {
      // Evenly spaced on a logarithmic scale, with more weight on the large ones, where kernels show.
      const double place = std::sqrt(step / (kCasesForEachOperation - 1.0));
      Draw draw{
          kDtypes[random() % (operation.needs_floats ? kFloatDtypes : std::size(kDtypes))],
          draw_sizes(kFewestElements * std::pow(scale * operation.most_elements / kFewestElements, place), random),
          0,
          // The first operand may be written, so only the second is broadcast.
          {kLayouts[random() % 4], kLayouts[random() % 5]},
          random() % 3 == 0,
          random()};
      draw.dim = static_cast<int64_t>(random() % draw.sizes.size());
      add_case(
          name_of(number++, operation, draw), 0, [&operation, draw] { return operation.inputs(draw); },
          [&operation, draw](const Tensors& x) { return operation.call(draw, x); }, /*batch_seconds=*/0.002);
    }
  }
}

}  // namespace bench
