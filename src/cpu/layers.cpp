#include <memory>

#include "src/cpu/backend.h"
#include "src/cpu/block.h"
#include "src/cpu/kernels.h"
#include "src/cpu/parallel.h"

namespace tensor::cpu {
namespace {

/// Memory for some elements in the compute type.
class Scratch {
 public:
  explicit Scratch(int64_t count) : words_(std::make_unique_for_overwrite<double[]>(count)) {}
  char* data() const { return reinterpret_cast<char*>(words_.get()); }

 private:
  std::unique_ptr<double[]> words_;
};

/// Normalises batches of lines, which pass through buffers unless they are dense and of the compute type.
class LineBatches {
 public:
  LineBatches(math::Normalisation kind, ScalarType dtype, const math::NormalisedLines& lines, int64_t most_lines)
      : kind_(kind),
        dtype_(dtype),
        computed_(math::compute_dtype(dtype)),
        lines_(lines),
        stored_(lines.inner > 1 || dtype != computed_ ? most_lines * lines.length : 0),
        widened_(dtype != computed_ ? (most_lines + 2) * lines.length : 0),
        spare_(kind == math::Normalisation::kLogSoftmax ? lines.length : 0) {
    if (dtype == computed_) return;
    char* room = widened_.data() + most_lines * lines.length * static_cast<int64_t>(sizeof(float));
    for (const char** parameters : {&lines_.weight, &lines_.bias}) {
      if (*parameters == nullptr) continue;
      kernels().convert(computed_, dtype)(room, *parameters, lines.length);
      *parameters = std::exchange(room, room + lines.length * static_cast<int64_t>(sizeof(float)));
    }
  }

  void run(const Block& result, const Block& input, int64_t count) {
    const Extent extent{count, lines_.length};
    lines_.outer = count;
    if (lines_.inner == 1 && dtype_ == computed_)
      return apply(result.data, input.data, input.row_stride / input.element_bytes());
    const Block stored = dense_block(stored_.data(), dtype_, extent);
    copy_block(stored, input, extent);
    char* values = dtype_ == computed_ ? stored.data : widened_.data();
    if (dtype_ != computed_) kernels().convert(computed_, dtype_)(values, stored.data, extent.numel());
    apply(values, values, lines_.length);
    if (dtype_ != computed_) kernels().convert(dtype_, computed_)(stored.data, values, extent.numel());
    copy_block(result, stored, extent);
  }

 private:
  void apply(char* result, const char* input, int64_t stride) {
    lines_.input = input;
    lines_.result = result;
    lines_.outer_stride = stride;
    kernels().normalise(computed_)(kind_, lines_, spare_.data());
  }

  math::Normalisation kind_;
  ScalarType dtype_;
  ScalarType computed_;
  math::NormalisedLines lines_;
  Scratch stored_;
  Scratch widened_;
  Scratch spare_;
};

}  // namespace

void CpuBackend::normalise(const Site& /*site*/, math::Normalisation kind, ScalarType dtype,
                           const math::NormalisedLines& lines) {
  constexpr int64_t kCacheLine = 64;
  const auto bytes = static_cast<int64_t>(elementSize(dtype));
  const bool across = lines.inner > 1;
  // A batch runs along the inner dimension if there is one, and takes whole cache lines of it.
  const int64_t extent = across ? lines.inner : lines.outer;
  const int64_t most_lines =
      std::min(extent, std::max(ceil_div(kBufferElements, lines.length), across ? kCacheLine / bytes : 1));
  const int64_t batches = ceil_div(extent, most_lines);
  parallel_for(
      batches * (across ? lines.outer : 1), lines.outer * lines.length * lines.inner, [&](int64_t first, int64_t last) {
        LineBatches batch(kind, dtype, lines, most_lines);
        for (int64_t number = first; number < last; ++number) {
          const int64_t start = number % batches * most_lines;
          const auto block = [&](const char* data, int64_t outer_stride, int64_t line_stride) {
            const int64_t offset = across ? number / batches * outer_stride + start : start * outer_stride;
            return Block{const_cast<char*>(data) + offset * bytes, dtype, (across ? 1 : outer_stride) * bytes,
                         line_stride * bytes};
          };
          batch.run(block(lines.result, lines.length * lines.inner, lines.inner),
                    block(lines.input, lines.outer_stride, lines.line_stride), std::min(most_lines, extent - start));
        }
      });
}

void CpuBackend::pool(const Site& /*site*/, ScalarType dtype, const math::Pooling& pooling) {
  const int64_t elements = pooling.count + pooling.sizes[0] * pooling.sizes[1] * pooling.sizes[2] * pooling.sizes[3];
  math::with_type_at(math::FloatTypes(), math::float_index(dtype), [&]<class T>() {
    parallel_for(pooling.count, elements, [&](int64_t first, int64_t last) {
      for (int64_t number = first; number < last; ++number) pooling.write<T>(number);
    });
  });
}

}  // namespace tensor::cpu
