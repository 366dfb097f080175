#include "src/cpu/backend.h"
#include "src/cpu/block.h"
#include "src/cpu/kernels.h"
#include "src/cpu/parallel.h"

namespace tensor::cpu {
namespace {

/// Normalises batches of lines, which pass through buffers unless they are dense and of the compute type. In those the
/// lines are rows, or columns if they go `across`.
class LineBatches {
 public:
  LineBatches(const Site& site, math::Normalisation kind, ScalarType dtype, const math::NormalisedLines& lines,
              int64_t most_lines, bool across)
      : kind_(kind), dtype_(dtype), computed_(math::compute_dtype(dtype)), lines_(lines), across_(across) {
    const auto room = [&](bool needed, int64_t count, ScalarType type) {
      return needed ? cpu_backend().allocate(site, count * lines.length * static_cast<int64_t>(elementSize(type)))
                    : Memory();
    };
    const bool copies = across || lines.inner > 1;
    const bool converts = dtype != computed_;
    stored_ = room(copies && converts, most_lines, dtype);
    values_ = room(copies || converts, most_lines, computed_);
    spare_ = room(across && kind == math::Normalisation::kLogSoftmax, most_lines, computed_);
    parameters_ = room(converts && !math::is_softmax(kind), 2, computed_);
    char* next = parameters_.data();
    for (const char** parameters : {&lines_.weight, &lines_.bias}) {
      if (*parameters == nullptr || !converts) continue;
      kernels().convert(computed_, dtype)(next, *parameters, lines.length);
      *parameters = std::exchange(next, next + lines.length * static_cast<int64_t>(sizeof(float)));
    }
  }

  /// The blocks have a row for each line.
  void run(const Block& result, const Block& input, int64_t count) {
    if (values_.data() == nullptr)
      return apply(result.data, input.data, count, input.row_stride / input.element_bytes());
    const Extent extent = across_ ? Extent{lines_.length, count} : Extent{count, lines_.length};
    const Block values = dense_block(values_.data(), computed_, extent);
    transfer(values, across_ ? input.transposed() : input, extent);
    apply(values.data, values.data, count, lines_.length);
    transfer(across_ ? result.transposed() : result, values, extent);
  }

 private:
  void transfer(const Block& to, const Block& from, Extent extent) const {
    if (dtype_ == computed_) return copy_block(to, from, extent);
    const ConvertKernel convert = kernels().convert(to.dtype, from.dtype);
    const Block stored = dense_block(stored_.data(), dtype_, extent);
    if (to.is_dense(extent) && from.is_dense(extent)) {
      convert(to.data, from.data, extent.numel());
    } else if (stored.data == nullptr) {
      convert_rows(to, from, extent);
    } else if (to.dtype == computed_) {
      copy_block(stored, from, extent);
      convert(to.data, stored.data, extent.numel());
    } else {
      convert(stored.data, from.data, extent.numel());
      copy_block(to, stored, extent);
    }
  }

  void apply(char* result, const char* input, int64_t count, int64_t stride) {
    lines_.input = input;
    lines_.result = result;
    lines_.outer = across_ ? 1 : count;
    lines_.inner = across_ ? count : 1;
    lines_.outer_stride = stride;
    kernels().normalise(computed_, across_)(kind_, lines_, spare_.data());
  }

  math::Normalisation kind_;
  ScalarType dtype_;
  ScalarType computed_;
  math::NormalisedLines lines_;
  bool across_;
  Memory stored_;
  Memory values_;
  Memory spare_;
  Memory parameters_;
};

}  // namespace

void CpuBackend::normalise(const Site& site, math::Normalisation kind, ScalarType dtype,
                           const math::NormalisedLines& lines) {
  // Of an element, in steps of a plain loop.
  constexpr int64_t kCost = 8;
  constexpr int64_t kShortLine = 64;
  constexpr int64_t kVectorLanes = 16;
  const auto bytes = static_cast<int64_t>(elementSize(dtype));
  Loop loop;
  loop.operands = 2;
  loop.rank = 2;
  loop.data[0] = lines.result;
  loop.data[1] = const_cast<char*>(lines.input);
  loop.dtypes[0] = loop.dtypes[1] = dtype;
  loop.dims[0] = {lines.inner, {bytes, bytes}};
  loop.dims[1] = {lines.outer, {lines.length * lines.inner * bytes, lines.outer_stride * bytes}};

  const bool is_short = lines.length < kShortLine;
  const bool along_outer = lines.inner == 1 || (is_short && lines.inner < std::min(kVectorLanes, lines.outer));
  const int64_t available = along_outer ? lines.outer : lines.inner;
  const bool across = available >= kVectorLanes / 2 && (is_short || !along_outer);
  // A batch takes whole cache lines of an inner dimension.
  const int64_t wanted = ceil_div(kBufferElements, lines.length);
  const int64_t most_lines =
      std::min(available, across || !along_outer
                              ? std::min(round_up(wanted, std::max(64 / bytes, kVectorLanes)), kMostLinesAcross)
                              : wanted);
  const Tiling tiling(loop, {along_outer ? lines.inner : 1, most_lines}, along_outer ? 1 : 0, along_outer ? 0 : 1);
  parallel_for(tiling.count(), loop.numel() * lines.length * kCost, [&](int64_t first, int64_t last) {
    LineBatches batches(site, kind, dtype, lines, most_lines, across);
    tiling.for_each(first, last, [&](const Tiling::Tile& tile) {
      for (int64_t row = 0; row < tile.extent().rows; ++row) {
        const auto block = [&](int operand, int64_t line_stride) {
          const Block starts = tile.block(operand).at(row, 0);
          return Block{starts.data, dtype, starts.column_stride, line_stride * bytes};
        };
        batches.run(block(0, lines.inner), block(1, lines.line_stride), tile.extent().columns);
      }
    });
  });
}

}  // namespace tensor::cpu
