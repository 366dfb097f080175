// The products that BLAS lacks or is slow at: integers, distances, small matrices, and 16-bit ones of a few rows.

#include <optional>
#include <vector>

#include "src/cpu/backend.h"
#include "src/cpu/kernels.h"
#include "src/cpu/panels.h"
#include "src/cpu/parallel.h"

namespace tensor::cpu {
namespace {

/// A few 16-bit rows times dense columns, as a layer's weights are. Widening those for BLAS would take most of the
/// time, so here they pass through the cache once.
class ThinProduct {
 public:
  /// The call, turned if need be, if it is of this kind.
  static std::optional<ProductCall> match(const ProductCall& given) {
    if (given.element_bytes() != 2 || !isFloatingType(given.dtype()) || given.widens()) return std::nullopt;
    ProductCall call = given;
    if (call.n < call.m) call.transpose();
    if (call.m > kMostRows || call.k < kLanesAlong || call.steps[ProductCall::kRight].row != 2) return std::nullopt;
    return call;
  }

  explicit ThinProduct(const ProductCall& call) : call_(call), padded_(round_up(call.k, kLanesAlong)) {}

  template <class T>
  void compute(char* const (&matrices)[kMaxOperands], int64_t left) {
    if (std::exchange(widened_, matrices[ProductCall::kLeft]) != matrices[ProductCall::kLeft]) widen_rows<T>(matrices);
    const Kernels& simd = kernels();
    const ConvertKernel widen = simd.convert(kFloat, call_.dtype());
    for (int64_t j = left; j < std::min(left + kPanelSide, call_.n); ++j) {
      alignas(64) float lanes[kMostRows][kLanesAlong];
      for (int64_t i = 0; i < call_.m; ++i) std::ranges::fill(lanes[i], 0.0F);
      for (int64_t first = 0; first < call_.k; first += kPiece) {
        alignas(64) float piece[kPiece];
        const int64_t count = std::min(call_.k - first, kPiece);
        const int64_t whole = std::min(padded_ - first, kPiece);
        widen(piece, call_.at<T>(matrices, ProductCall::kRight, first, j), count);
        std::fill(piece + count, piece + whole, 0.0F);
        for (int64_t i = 0; i < call_.m; ++i) simd.add_products(lanes[i], &rows_[i * padded_ + first], piece, whole);
      }
      for (int64_t i = 0; i < call_.m; ++i) math::SumOfProducts<T>::finish(call_, matrices, i, j, total(lanes[i]));
    }
  }

 private:
  static constexpr int64_t kMostRows = 8;
  /// Short enough that the prefetches for the next piece outlast the arithmetic on this one.
  static constexpr int64_t kPiece = 512;

  static float total(float (&lanes)[kLanesAlong]) {
    for (int64_t half = kLanesAlong / 2; half > 0; half /= 2) {
      for (int64_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[half + lane];
    }
    return lanes[0];
  }

  template <class T>
  void widen_rows(char* const (&matrices)[kMaxOperands]) {
    rows_.resize(call_.m * padded_);
    for (int64_t i = 0; i < call_.m; ++i) {
      for (int64_t p = 0; p < call_.k; ++p)
        rows_[i * padded_ + p] = math::widen(*call_.at<T>(matrices, ProductCall::kLeft, i, p));
    }
  }

  const ProductCall& call_;
  int64_t padded_;
  std::vector<float> rows_;
  /// The matrix that `rows_` holds.
  const char* widened_ = nullptr;
};

/// Each thread calls `make_body()` for a function of the matrices and a panel.
template <class MakeBody>
void for_each_panel(const ProductCall& call, const MakeBody& make_body) {
  const Panels panels(call, kPanelSide, kPanelSide);
  parallel_for(panels.count(), panels.work(),
               [&](int64_t first, int64_t last) { panels.for_each(first, last, make_body()); });
}

}  // namespace

ProductRoute CpuBackend::route(const ProductCall& call) const {
  // Below this, a call to BLAS costs more than the arithmetic.
  constexpr double kTinyWork = 128;
  return {(call.work() <= kTinyWork && !call.widens()) || ThinProduct::match(call), math::compute_dtype(call.dtype()),
          math::compute_dtype(call.dtype())};
}

void CpuBackend::multiply(const Site& /*site*/, const ProductCall& call) {
  if (const std::optional<ProductCall> thin = ThinProduct::match(call)) {
    return for_each_panel(*thin, [&] {
      return [product = ThinProduct(*thin), half = call.dtype() == kHalf](const auto& matrices,
                                                                          const Panel& panel) mutable {
        half ? product.compute<Half>(matrices, panel.left) : product.compute<BFloat16>(matrices, panel.left);
      };
    });
  }
  ProductCall turned = call;
  if (turned.n < std::min(turned.m, kPanelSide)) turned.transpose();
  const PanelKernel kernel = kernels().panel(call.pairing());
  for_each_panel(turned, [&] {
    return [&](const auto& matrices, const Panel& panel) { kernel(turned, matrices, panel.top, panel.left); };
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
