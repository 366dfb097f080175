// The products that BLAS lacks or is slow at: integers, distances and small matrices.

#include <vector>

#include "src/cpu/backend.h"
#include "src/cpu/parallel.h"

namespace tensor::cpu {
namespace {

/// A task is a panel of the result. A slab of the right factor, widened and dense, serves all its rows from the cache.
constexpr int64_t kPanelSide = 64;
constexpr int64_t kSlabDepth = 64;

template <class Pairing>
class Panel {
 public:
  explicit Panel(const ProductCall& call)
      : call_(call),
        width_(std::min(call.n, kPanelSide)),
        sums_(std::min(call.m, kPanelSide) * width_),
        slab_(std::min(call.k, kSlabDepth) * width_) {}

  void compute(char* const (&matrices)[kMaxOperands], int64_t top, int64_t left) {
    const int64_t rows = std::min(call_.m - top, kPanelSide);
    const int64_t columns = std::min(call_.n - left, kPanelSide);
    std::ranges::fill(sums_, Sum{});
    for (int64_t first = 0; first < call_.k; first += kSlabDepth) {
      const int64_t depth = std::min(call_.k - first, kSlabDepth);
      for (int64_t p = 0; p < depth; ++p) {
        for (int64_t j = 0; j < columns; ++j)
          slab_[p * width_ + j] = Pairing::load(*call_.at<T>(matrices, ProductCall::kRight, first + p, left + j));
      }
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t p = 0; p < depth; ++p)
          add_line(&sums_[i * width_], Pairing::load(*call_.at<T>(matrices, ProductCall::kLeft, top + i, first + p)),
                   &slab_[p * width_], columns);
      }
    }
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) Pairing::finish(call_, matrices, top + i, left + j, sums_[i * width_ + j]);
    }
  }

 private:
  using T = typename Pairing::Element;
  using Sum = typename Pairing::Sum;

  static void add_line(Sum* __restrict sums, Sum factor, const Sum* __restrict line, int64_t count) {
    for (int64_t j = 0; j < count; ++j) sums[j] = Pairing::add(sums[j], factor, line[j]);
  }

  const ProductCall& call_;
  int64_t width_;
  std::vector<Sum> sums_;
  std::vector<Sum> slab_;
};

}  // namespace

ProductRoute CpuBackend::route(const ProductCall& call) const {
  // Below this, a call to BLAS costs more than the arithmetic.
  constexpr double kTinyWork = 128;
  return {call.work() <= kTinyWork && !call.widens(), math::compute_dtype(call.dtype()),
          math::compute_dtype(call.dtype())};
}

void CpuBackend::multiply(const Site& /*site*/, const ProductCall& call) {
  ProductCall turned = call;
  if (turned.n < std::min(turned.m, kPanelSide)) turned.transpose();
  const int64_t across = ceil_div(turned.n, kPanelSide);
  const int64_t panels = ceil_div(turned.m, kPanelSide) * across;
  const auto work = static_cast<int64_t>(std::min(turned.work() * static_cast<double>(turned.batch.numel()), 0x1p62));
  math::with_type_at(math::Pairings(), turned.pairing(), [&]<class Pairing>() {
    parallel_for(turned.batch.numel() * panels, work, [&](int64_t first, int64_t last) {
      Panel<Pairing> panel(turned);
      Cursor cursor(turned.batch, first / panels);
      for (int64_t number = first % panels; first < last; ++first) {
        char* const matrices[] = {cursor.address(0), cursor.address(1), cursor.address(2), cursor.address(3)};
        panel.compute(matrices, number / across * kPanelSide, number % across * kPanelSide);
        if (++number < panels) continue;
        number = 0;
        cursor.advance();
      }
    });
  });
}

void CpuBackend::cross(const Site& /*site*/, const ProductCall& call) {
  math::with_type_at(math::Pairings(), call.pairing(), [&]<class Pairing>() {
    parallel_for(call.batch.numel(), 3 * call.batch.numel(), [&](int64_t first, int64_t last) {
      for (Cursor cursor(call.batch, first); first < last; ++first, cursor.advance())
        math::cross<typename Pairing::Element>(call,
                                               {cursor.address(0), cursor.address(1), cursor.address(2), nullptr});
    });
  });
}

}  // namespace tensor::cpu
