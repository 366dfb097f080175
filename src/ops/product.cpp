#include "src/ops/product.h"

#include <atomic>

#include "src/core/elements.h"
#include "src/core/overlap.h"
#include "src/core/scalar.h"

namespace tensor {
namespace {

using Steps = math::ProductShape::Steps;

std::atomic<bool> tf32_allowed = false;

View batch_of(const Matrices& matrices) {
  const size_t rank = std::max<size_t>(matrices.sizes.size(), 2) - 2;
  return {matrices.data, matrices.dtype, IntArrayRef(matrices.sizes).slice(0, rank),
          IntArrayRef(matrices.strides).slice(0, rank)};
}

Steps steps_of(const Matrices& matrices) {
  const auto step = [&](size_t from_back) {
    const size_t rank = matrices.sizes.size();
    return from_back > rank || matrices.sizes[rank - from_back] == 1
               ? 0
               : matrices.strides[rank - from_back] * static_cast<int64_t>(elementSize(matrices.dtype));
  };
  return {step(2), step(1)};
}

/// A batch that shares its right factor, and whose rows follow on evenly, is one taller product.
void fold_batch_into_rows(ProductCall& call) {
  Loop& batch = call.batch;
  const Loop::Dim& first = batch.dims[0];
  if (first.strides[ProductCall::kRight] != 0 || first.strides[ProductCall::kLeft] == 0) return;
  constexpr int kWithRows[] = {ProductCall::kResult, ProductCall::kLeft, ProductCall::kAddend};
  for (const int operand : kWithRows) {
    if (call.m > 1 && first.strides[operand] != call.m * call.steps[operand].row) return;
  }
  for (const int operand : kWithRows) call.steps[operand].row = first.strides[operand] / call.m;
  call.m *= first.size;
  std::shift_left(batch.dims, batch.dims + batch.rank, 1);
  if (batch.rank == 1) batch.dims[0] = {1, {}};
  batch.rank = std::max(batch.rank - 1, 1);
}

ProductCall plan(const Product& product) {
  const View batches[] = {batch_of(product.result), batch_of(product.left), batch_of(product.right),
                          batch_of(product.addend)};
  ProductCall call{
      {product.result.rows(),
       product.result.columns(),
       product.left.columns(),
       {steps_of(product.result), steps_of(product.left), steps_of(product.right), steps_of(product.addend)},
       compute_number(product.alpha, math::compute_dtype(product.result.dtype)),
       compute_number(product.beta, math::compute_dtype(product.result.dtype))},
      plan_loop(batches[0].sizes, {batches, std::size(batches)}),
      product.distance};
  // The strides of a lone matrix mean nothing, and must not look misaligned.
  if (call.batch.numel() == 1) call.batch.dims[0] = {1, {}};
  fold_batch_into_rows(call);
  return call;
}

/// How BLAS can read an operand where it lies, if it can: one stride is 1, and the other steps past a whole line.
std::optional<BlasMatrix> as_blas(const ProductCall& call, int operand) {
  const int64_t rows = operand == ProductCall::kRight ? call.k : call.m;
  const int64_t columns = operand == ProductCall::kLeft ? call.k : call.n;
  const int64_t bytes = call.element_bytes();
  const auto lines = [&](int64_t length, int64_t along, int64_t count, int64_t across, bool transposed) {
    const int64_t leading = count == 1 ? length : across / bytes;
    return (length == 1 || along == bytes) && leading >= length ? std::optional(BlasMatrix{leading, transposed})
                                                                : std::nullopt;
  };
  const Steps& steps = call.steps[operand];
  const std::optional<BlasMatrix> by_rows = lines(columns, steps.column, rows, steps.row, true);
  const std::optional<BlasMatrix> by_columns = lines(rows, steps.row, columns, steps.column, false);
  return !by_columns || (by_rows && columns >= rows) ? by_rows : by_columns;
}

bool is_ready(const ProductCall& call, int operand, const ProductRoute& route) {
  const std::optional<BlasMatrix> matrix = as_blas(call, operand);
  if (!matrix || route.dtype != call.dtype()) return false;
  int64_t starts = reinterpret_cast<intptr_t>(call.batch.data[operand]) | matrix->leading_stride * call.element_bytes();
  const Loop::Dim* dims = call.batch.dims;
  for (int dim = 0; dim < call.batch.rank; ++dim) starts |= dims[dim].strides[operand];
  return starts % route.alignment == 0;
}

/// Room for matrices like `model`, in their own orientation, with aligned lines.
Matrices packed_like(const Site& site, const Matrices& model, IntArrayRef sizes, const ProductRoute& route) {
  const Steps steps = steps_of(model);
  const size_t last = sizes.size() - 1;
  const size_t along = steps.row != 0 && steps.row < steps.column ? last - 1 : last;
  Dims padded = sizes;
  padded[along] = round_up(sizes[along], ceil_div(route.alignment, static_cast<int64_t>(elementSize(route.dtype))));
  std::swap(padded[along], padded[last]);
  Dims strides = dense_strides(site.op, padded);
  std::swap(strides[along], strides[last]);
  const Tensor owner = allocate(site.op, padded, route.dtype, site.device);
  Matrices packed({impl_of(site.op, owner).data(), route.dtype, sizes, strides});
  packed.owner = owner;
  return packed;
}

/// A copy of a factor. It repeats its matrices across `batch` if that is given, and otherwise holds each once.
Matrices repack(const Site& site, const Matrices& factor, const ProductRoute& route, std::optional<IntArrayRef> batch) {
  Dims sizes = batch ? Dims(*batch) : distinct_sizes(batch_of(factor));
  sizes.append({factor.rows(), factor.columns()});
  Matrices packed = packed_like(site, factor, sizes, route);
  copy_elements(site, packed.view(), {factor.data, factor.dtype, batch ? factor.sizes : sizes, factor.strides});
  return packed;
}

/// Returns false if an operand cannot be read where it lies.
bool try_blas(const Site& site, ProductCall& call) {
  const std::optional<BlasMatrix> given = as_blas(call, ProductCall::kResult);
  if (!given) return false;
  // BLAS writes column by column.
  if (given->transposed) call.transpose();
  const std::optional<BlasMatrix> left = as_blas(call, ProductCall::kLeft);
  const std::optional<BlasMatrix> right = as_blas(call, ProductCall::kRight);
  if (!left || !right) return false;
  backend(site.device).gemm(site, {call, {given->leading_stride, false}, *left, *right, allow_tf32()});
  return true;
}

void compute_by_blas(const Site& site, Product& product, const ProductCall& call, const ProductRoute& route) {
  const bool flattens = route.flattens_batch && call.batch.rank > 1;
  const Matrices destination = product.result;
  const IntArrayRef batch = batch_of(destination).sizes;
  const bool staged =
      !is_ready(call, ProductCall::kResult, route) ||
      (flattens && !same_strides(destination.sizes, destination.strides, dense_strides(site.op, destination.sizes)));
  if (staged) product.result = packed_like(site, destination, destination.sizes, route);
  for (const auto& [operand, factor] :
       {std::pair(ProductCall::kLeft, &product.left), std::pair(ProductCall::kRight, &product.right)}) {
    const bool scattered = flattens && plan_loop(batch, {batch_of(product.result), batch_of(*factor)}).rank > 1;
    if (scattered || !is_ready(call, operand, route))
      *factor = repack(site, *factor, route, scattered ? std::optional(batch) : std::nullopt);
  }
  if (product.addend.data != nullptr && !same_elements(product.result.view(), product.addend.view()))
    copy_elements(site, product.result.view(), product.addend.view());
  product.addend = {};

  ProductCall packed = plan(product);
  // Folding the batch can leave strides that only the back end's own kernels take.
  if (!try_blas(site, packed)) {
    product.addend = product.beta.toBool() ? product.result : Matrices();
    backend(site.device).multiply(site, plan(product));
  }
  if (staged) copy_elements(site, destination.view(), product.result.view());
}

}  // namespace

void set_allow_tf32(bool allowed) { tf32_allowed.store(allowed, std::memory_order_relaxed); }
bool allow_tf32() { return tf32_allowed.load(std::memory_order_relaxed); }

void compute(const Site& site, Product& product) {
  const ProductCall call = plan(product);
  const ProductRoute route =
      call.distance || !isFloatingType(call.dtype()) ? ProductRoute{true} : backend(site.device).route(call);
  route.own_kernel ? backend(site.device).multiply(site, call) : compute_by_blas(site, product, call, route);
}

}  // namespace tensor
