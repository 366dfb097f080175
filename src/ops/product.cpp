#include "src/ops/product.h"

#include <atomic>

#include "src/core/elements.h"
#include "src/core/overlap.h"
#include "src/core/scalar.h"

namespace tensor {
namespace {

using Steps = math::ProductShape::Steps;

std::atomic<bool> tf32_allowed = false;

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

ProductCall plan(const Product& product, bool folds = true) {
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
  if (folds) fold_batch_into_rows(call);
  return call;
}

/// How BLAS can read an operand where it lies, if it can: one stride is 1, and the other steps past a whole line.
std::optional<BlasMatrix> as_blas(const ProductCall& call, int operand) {
  const int64_t rows = operand == ProductCall::kRight ? call.k : call.m;
  const int64_t columns = operand == ProductCall::kLeft ? call.k : call.n;
  const int64_t bytes = call.element_bytes(operand);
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

/// Returns false if an operand cannot be read where it lies, or BLAS cannot add the addend.
bool try_blas(const Site& site, ProductCall call) {
  const std::optional<BlasMatrix> given = as_blas(call, ProductCall::kResult);
  if (!given) return false;
  // BLAS writes column by column.
  if (given->transposed) call.transpose();
  const std::optional<BlasMatrix> left = as_blas(call, ProductCall::kLeft);
  const std::optional<BlasMatrix> right = as_blas(call, ProductCall::kRight);
  return left && right && backend(site).gemm(site, {call, {given->leading_stride, false}, *left, *right, allow_tf32()});
}

bool is_by_columns(const Matrices& matrices) {
  const Steps steps = steps_of(matrices);
  return steps.row != 0 && steps.row < steps.column;
}

/// The first `rows` and `columns` of each matrix.
Matrices corner(Matrices matrices, int64_t rows, int64_t columns) {
  matrices.sizes[matrices.sizes.size() - 2] = rows;
  matrices.sizes.back() = columns;
  return matrices;
}

/// Replaces the operands of a product that BLAS cannot take, or would be slow on, with dense copies.
class Repacking {
 public:
  Repacking(const Site& site, Product& product, const ProductCall& call, const ProductRoute& route)
      : site_(site),
        call_(call),
        route_(route),
        destination_(product.result),
        flattens_(route.flattens_batch && call.batch.rank > 1) {
    // An extent that some operand's lines run along is padded in all of them.
    const int64_t multiple = ceil_div(route.alignment, static_cast<int64_t>(elementSize(route.dtype)));
    const auto padded = [&](int64_t extent, bool along_lines) { return round_up(extent, along_lines ? multiple : 1); };
    const int64_t m = padded(product.result.rows(), is_by_columns(product.result) || is_by_columns(product.left));
    const int64_t n = padded(product.result.columns(), !is_by_columns(product.result) || !is_by_columns(product.right));
    const int64_t k = padded(product.left.columns(), !is_by_columns(product.left) || is_by_columns(product.right));

    const bool scattered = flattens_ && !same_strides(destination_.sizes, destination_.strides,
                                                      dense_strides(site.op, destination_.sizes));
    if (scattered || !is_ready(ProductCall::kResult, destination_, route.result_dtype, m, n))
      product.result = room_like(destination_, batch_of(destination_).sizes, route.result_dtype, m, n);
    written_ = corner(product.result, destination_.rows(), destination_.columns());
    prepare(ProductCall::kLeft, product.left, m, k);
    prepare(ProductCall::kRight, product.right, k, n);
  }

  /// Where BLAS puts the elements that the caller wants.
  View written() const { return written_.view(); }
  bool is_staged() const { return written_.owner.defined(); }
  void deliver() const {
    if (is_staged()) copy_elements(site_, destination_.view(), written());
  }

 private:
  bool is_ready(int operand, const Matrices& given, ScalarType dtype, int64_t rows, int64_t columns) const {
    const std::optional<BlasMatrix> matrix = as_blas(call_, operand);
    if (!matrix || given.dtype != dtype || given.rows() != rows || given.columns() != columns) return false;
    const int64_t starts = start_bits(call_.batch, operand) | matrix->leading_stride * call_.element_bytes();
    return starts % route_.alignment == 0;
  }

  /// Dense matrices in the orientation of `model`.
  Matrices room_like(const Matrices& model, Dims sizes, ScalarType dtype, int64_t rows, int64_t columns) const {
    const bool turned = is_by_columns(model);
    sizes.append({turned ? columns : rows, turned ? rows : columns});
    const Tensor dense = allocate(site_.op, sizes, dtype, site_.device);
    const Tensor owner = turned ? dense.mT() : dense;
    Matrices room(impl_of(site_.op, owner).view());
    room.owner = owner;
    return room;
  }

  /// A copy holds each distinct matrix once, unless the batch has to advance by one stride.
  void prepare(int operand, Matrices& factor, int64_t rows, int64_t columns) const {
    const IntArrayRef batch = batch_of(destination_).sizes;
    const bool scattered = flattens_ && plan_loop(batch, {batch_of(written_), batch_of(factor)}).rank > 1;
    if (!scattered && is_ready(operand, factor, route_.dtype, rows, columns)) return;
    const Matrices room =
        room_like(factor, scattered ? Dims(batch) : distinct_sizes(batch_of(factor)), route_.dtype, rows, columns);
    const Matrices filled = corner(room, factor.rows(), factor.columns());
    copy_elements(site_, filled.view(),
                  {factor.data, factor.dtype, scattered ? factor.sizes : filled.sizes, factor.strides});
    if (rows > factor.rows()) room.owner.slice(-2, factor.rows()).zero_();
    if (columns > factor.columns()) room.owner.slice(-1, factor.columns()).zero_();
    factor = room;
  }

  const Site& site_;
  const ProductCall& call_;
  const ProductRoute& route_;
  Matrices destination_;
  Matrices written_;
  bool flattens_;
};

void compute_by_blas(const Site& site, Product& product, const ProductCall& call, const ProductRoute& route) {
  const Repacking repacking(site, product, call, route);
  const Matrices& addend = product.addend;
  if (addend.data != nullptr && !same_elements(repacking.written(), addend.view())) {
    if (!repacking.is_staged() && try_blas(site, plan(product))) return;
    copy_elements(site, repacking.written(), addend.view());
  }
  product.addend = {};
  // Every operand is legal by now, though folding the batch may make lines overlap.
  if (!try_blas(site, plan(product)) && !try_blas(site, plan(product, /*folds=*/false)))
    fail(site.op, "BLAS cannot read the operands");
  repacking.deliver();
}

bool is_outer(const Product& product) {
  return product.left.columns() == 1 && product.addend.data == nullptr && product.alpha.toDouble() == 1 &&
         !product.distance && product.result.dtype == product.left.dtype;
}

/// With one term a product is elementwise, and a BLAS may take several times as long. Adding it to 0, as a longer
/// product's first term is, turns -0 into +0.
void multiply_elements(const Site& site, const Product& product) {
  const View result = product.result.view();
  MapCall call(math::kFunction<math::Addcmul>, result.dtype,
               {result, View(), product.left.view(), product.right.view()}, result.sizes);
  call.parameters.values[0] = compute_number(1, math::compute_dtype(result.dtype));
  backend(site).map(site, call);
}

}  // namespace

void set_allow_tf32(bool allowed) { tf32_allowed.store(allowed, std::memory_order_relaxed); }
bool allow_tf32() { return tf32_allowed.load(std::memory_order_relaxed); }

void compute(const Site& site, Product& product) {
  if (is_outer(product)) return multiply_elements(site, product);
  const ProductCall call = plan(product);
  const ProductRoute route =
      call.distance || !isFloatingType(call.dtype()) ? ProductRoute{true} : backend(site).route(call);
  route.own_kernel ? backend(site).multiply(site, call) : compute_by_blas(site, product, call, route);
}

}  // namespace tensor
