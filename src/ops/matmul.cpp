#include "src/core/elements.h"
#include "src/ops/output.h"

namespace tensor {
namespace {

/// How BLAS can read a matrix where it lies, if it can: one stride is 1, and the other steps past a whole line.
std::optional<BlasMatrix> as_blas(const View& matrix) {
  for (const size_t along : {1, 0}) {
    const int64_t line = matrix.sizes[along];
    const int64_t leading = matrix.sizes[1 - along] == 1 ? line : matrix.strides[1 - along];
    if ((line == 1 || matrix.strides[along] == 1) && leading >= line)
      return BlasMatrix{matrix.data, leading, along == 1};
  }
  return std::nullopt;
}

/// A factor in the dtype that the back end multiplies in, copied only if BLAS cannot read it as it is.
class Factor {
 public:
  Factor(const char* op, const Tensor& matrix, ScalarType dtype) : tensor_(matrix.to(dtype)) {
    std::optional<BlasMatrix> layout = as_blas(impl_of(op, tensor_).view());
    if (!layout) {
      tensor_ = tensor_.contiguous();
      layout = as_blas(impl_of(op, tensor_).view());
    }
    layout_ = layout.value_or(BlasMatrix{});
  }

  const BlasMatrix& layout() const { return layout_; }

 private:
  Tensor tensor_;
  BlasMatrix layout_{};
};

BlasMatrix transposed(BlasMatrix matrix) {
  matrix.transposed = !matrix.transposed;
  return matrix;
}

void multiply(const Site& site, const View& result, const Tensor& a, const Tensor& b) {
  const ScalarType dtype = backend(site.device).multiplies(result.dtype) ? result.dtype : kFloat;
  const std::optional<BlasMatrix> c = as_blas(result);
  if (!c || dtype != result.dtype) {
    const Tensor dense = allocate(site.op, result.sizes, dtype, site.device);
    multiply(site, impl_of(site.op, dense).view(), a, b);
    copy_elements(site, result, impl_of(site.op, dense).view());
    return;
  }
  const Factor left(site.op, a, dtype);
  const Factor right(site.op, b, dtype);
  GemmCall call{dtype, result.sizes[0], result.sizes[1], a.size(1), left.layout(), right.layout(), *c};
  // BLAS writes column by column, so a result stored by rows is computed as its transpose.
  if (c->transposed) call = {dtype, call.n, call.m, call.k, transposed(call.b), transposed(call.a), transposed(*c)};
  backend(site.device).gemm(site, call);
}

Tensor mm_to(Destination destination, const Tensor& a, const Tensor& b) {
  const TensorImpl& left = impl_of("mm", a);
  const TensorImpl& right = impl_of("mm", b);
  Site site{"mm", left.device()};
  admit_input(site, right);
  const auto refuse = [&](const char* reason) {
    fail("mm", "cannot multiply ", left.sizes(), " by ", right.sizes(), ": ", reason);
  };
  if (left.rank() != 2 || right.rank() != 2) refuse("both must be matrices");
  if (left.sizes()[1] != right.sizes()[0]) refuse("the inner sizes differ");
  if (left.dtype != right.dtype) fail("mm", "the dtypes ", left.dtype, " and ", right.dtype, " differ");
  if (!isFloatingType(left.dtype)) fail("mm", left.dtype, " is not supported");

  const Dims sizes{left.sizes()[0], right.sizes()[1]};
  Output output(site, destination, sizes, left.dtype);
  output.protect(left);
  output.protect(right);
  const View result = output.open();
  if (left.numel() == 0 || right.numel() == 0) {
    fill_elements(site, result, 0);
  } else {
    multiply(site, result, a, b);
  }
  return output.close();
}

}  // namespace

Tensor mm(const Tensor& a, const Tensor& b) { return mm_to({}, a, b); }
Tensor& mm_out(Tensor& out, const Tensor& a, const Tensor& b) { return written(out, mm_to(into(out), a, b)); }

}  // namespace tensor
