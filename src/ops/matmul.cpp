#include <cmath>

#include "src/core/elements.h"
#include "src/core/scalar.h"
#include "src/ops/map.h"
#include "src/ops/product.h"

namespace tensor {
namespace {

/// What is added to a product, and the factors of the two.
struct Terms {
  const Tensor* addend = nullptr;
  Scalar beta = 0;
  Scalar alpha = 1;
  /// Of the result, if not the factors'.
  std::optional<ScalarType> dtype = {};
};

/// The ranks that an operation takes, where 0 is any.
struct Form {
  const char* op;
  int64_t left_rank;
  int64_t right_rank;
  const char* demand;
};

constexpr Form kDot{"dot", 1, 1, "both must be vectors"};
constexpr Form kMv{"mv", 2, 1, "they must be a matrix and a vector"};
constexpr Form kMm{"mm", 2, 2, "both must be matrices"};
constexpr Form kBmm{"bmm", 3, 3, "both must be batches of matrices, of one size"};
constexpr Form kMatmul{"matmul", 0, 0, "both need a dimension"};

constexpr Form named(const char* op, Form form) { return {op, form.left_rank, form.right_rank, form.demand}; }

/// Checks the factors, and gives the sizes of their product.
Dims product_sizes(const Form& form, const TensorImpl& left, const TensorImpl& right) {
  const auto refuse = [&](const char* reason) {
    fail(form.op, "cannot multiply ", left.sizes(), " by ", right.sizes(), ": ", reason);
  };
  const bool fits_form = form.left_rank == 0 ? left.rank() > 0 && right.rank() > 0
                                             : left.rank() == form.left_rank && right.rank() == form.right_rank;
  if (!fits_form || (form.left_rank == 3 && left.sizes()[0] != right.sizes()[0])) refuse(form.demand);
  if (left.sizes().back() != right.sizes()[std::max<int64_t>(right.rank() - 2, 0)]) refuse("the inner sizes differ");
  check_same_dtype(form.op, left.dtype, right.dtype);
  if (left.dtype == kBool) fail(form.op, "bool is not supported");
  const auto batch = [](const TensorImpl& factor) {
    return factor.sizes().slice(0, std::max<int64_t>(factor.rank() - 2, 0));
  };
  Dims sizes = broadcast_sizes(form.op, batch(left), batch(right));
  if (left.rank() > 1) sizes.push_back(left.sizes()[left.rank() - 2]);
  if (right.rank() > 1) sizes.push_back(right.sizes().back());
  return sizes;
}

/// Integers take a float that is whole.
Scalar checked_factor(const char* op, Scalar factor, ScalarType dtype) {
  if (!isFloatingType(dtype) && factor.isFloatingPoint() && fits(factor, kLong) &&
      std::trunc(factor.toDouble()) == factor.toDouble())
    factor = factor.toLong();
  check_factor(op, factor, dtype);
  return factor;
}

/// A few long sums would leave most threads idle, so stretches of them become a batch: for integers, and for dense
/// vectors of floats whose partial sums are not rounded to 16 bits. Returns an undefined tensor for any others.
Tensor sum_of_stretches(const Tensor& a, const Tensor& b, IntArrayRef sizes) {
  constexpr int64_t kStretch = 1024;
  constexpr int64_t kFewResults = 1 << 14;
  const int64_t inner = a.size(-1);
  const bool applies = a.is_floating_point() ? inner >= kStretch * kStretch && sizes.empty() && a.element_size() > 2 &&
                                                   a.is_contiguous() && b.is_contiguous()
                                             : inner >= 8 * kStretch && checked_numel("matmul", sizes) <= kFewResults &&
                                                   std::max(a.dim(), b.dim()) < kMaxRank;
  if (!applies) return {};
  const Tensor left = a.dim() == 1 ? a.unsqueeze(0) : a;
  const Tensor right = b.dim() == 1 ? b.unsqueeze(1) : b;
  const int64_t whole = inner / kStretch * kStretch;
  const Tensor parts = matmul(left.slice(-1, 0, whole).unflatten(-1, {-1, kStretch}).transpose(-3, -2),
                              right.slice(-2, 0, whole).unflatten(-2, {-1, kStretch}));
  const Tensor sum = parts.sum(-3, false, a.dtype());
  if (whole < inner) sum.add_(matmul(left.slice(-1, whole), right.slice(-2, whole)));
  return sum.view(sizes);
}

Tensor product_to(const Form& form, Destination destination, const Tensor& a, const Tensor& b, Terms terms = {}) {
  const char* op = form.op;
  const TensorImpl& left = impl_of(op, a);
  const TensorImpl& right = impl_of(op, b);
  Site site{op, left.device()};
  admit_input(site, right);
  const Dims sizes = product_sizes(form, left, right);
  const ScalarType dtype = terms.dtype.value_or(left.dtype);
  if (dtype != left.dtype && dtype != math::compute_dtype(left.dtype))
    fail(op, "cannot give ", dtype, " from factors of ", left.dtype);
  const TensorImpl* addend = terms.addend != nullptr ? &impl_of(op, *terms.addend) : nullptr;
  if (addend != nullptr) {
    admit_input(site, *addend);
    if (addend->dtype != dtype) check_same_dtype(op, addend->dtype, left.dtype);
    if (!broadcasts_to(addend->sizes(), sizes))
      fail(op, "cannot add ", addend->sizes(), " to a product of sizes ", sizes);
    terms.alpha = checked_factor(op, terms.alpha, left.dtype);
    terms.beta = checked_factor(op, terms.beta, left.dtype);
  }
  Output output(site, destination, sizes, dtype);
  output.protect(left);
  output.protect(right);
  if (addend != nullptr) output.protect_elementwise(*addend);

  const bool adds = addend != nullptr && terms.beta.toBool();
  const bool multiplies = left.sizes().back() > 0 && terms.alpha.toBool();
  const View result = output.open();
  if (std::ranges::find(result.sizes, 0) != result.sizes.end()) return output.close();
  if (Tensor whole = multiplies ? sum_of_stretches(a, b, sizes) : Tensor(); whole.defined() || !multiplies) {
    if (multiplies && addend != nullptr) whole.mul_(terms.alpha);
    if (adds) whole = multiplies ? whole.add_(*terms.addend, terms.beta) : terms.addend->to(dtype) * terms.beta;
    whole.defined() ? copy_elements(site, result, impl_of(op, whole).view()) : fill_elements(site, result, 0);
    return output.close();
  }

  Product product{Matrices(result), Matrices(left.view()), Matrices(right.view()), {},
                  terms.alpha,      adds ? terms.beta : 0};
  if (adds)
    product.addend = Matrices(
        {addend->data(), addend->dtype, sizes, broadcast_strides(addend->sizes(), addend->strides(), sizes.size())});
  for (const auto& [factor, after] : {std::pair(&product.right, 0), std::pair(&product.left, 1)}) {
    if (factor->sizes.size() > 1) continue;
    factor->unsqueeze(after);
    product.result.unsqueeze(after);
    if (adds) product.addend.unsqueeze(after);
  }
  compute(site, product);
  return output.close();
}

Tensor addr_to(Destination destination, const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,
               const Scalar& alpha) {
  constexpr const char* kOp = "addr";
  if (impl_of(kOp, a).rank() != 1 || impl_of(kOp, b).rank() != 1)
    fail(kOp, "the factors must be vectors, not ", a.sizes(), " and ", b.sizes());
  const ScalarType dtype = promote(kOp, {self, a, b});
  const Tensor addend = self.to(dtype);
  return product_to(named(kOp, kMm), destination, a.to(dtype).unsqueeze(1), b.to(dtype).unsqueeze(0),
                    {&addend, beta, alpha});
}

/// The sum of a batch's products is one product of its matrices side by side, which rounds once.
Tensor addbmm_to(Destination destination, const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,
                 const Scalar& alpha) {
  constexpr const char* kOp = "addbmm";
  check_not_tracing(kOp);
  product_sizes(named(kOp, kBmm), impl_of(kOp, a), impl_of(kOp, b));
  return product_to(named(kOp, kMm), destination, a.transpose(0, 1).flatten(1), b.flatten(0, 1), {&self, beta, alpha});
}

Tensor linear_to(Destination destination, const Tensor& input, const Tensor& weight, const Operand& bias) {
  constexpr const char* kOp = "linear";
  if (impl_of(kOp, weight).rank() > 2) fail(kOp, "the weight must be a matrix or a vector, not ", weight.sizes());
  const Tensor* addend = optional_tensor(kOp, "the bias", bias);
  return product_to(named(kOp, kMatmul), destination, input, weight.t(), {addend, 1});
}

}  // namespace

#define TENSOR_DEFINE_PRODUCT(name, form)                                              \
  Tensor name(const Tensor& a, const Tensor& b) { return product_to(form, {}, a, b); } \
  Tensor& name##_out(Tensor& out, const Tensor& a, const Tensor& b) {                  \
    return written(out, product_to(form, into(out), a, b));                            \
  }                                                                                    \
  static_assert(true)

TENSOR_DEFINE_PRODUCT(dot, kDot);
TENSOR_DEFINE_PRODUCT(mv, kMv);
TENSOR_DEFINE_PRODUCT(mm, kMm);
TENSOR_DEFINE_PRODUCT(bmm, kBmm);
TENSOR_DEFINE_PRODUCT(matmul, kMatmul);

/// The last argument is the body of the three forms, in terms of their parameters and `to`.
#define TENSOR_DEFINE_ADDED_PRODUCT(name, ...)                                                                 \
  Tensor name(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) { \
    const Destination to;                                                                                      \
    return __VA_ARGS__;                                                                                        \
  }                                                                                                            \
  Tensor& name##_(Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta, const Scalar& alpha) {   \
    const Destination to = in_place(self);                                                                     \
    return written(self, __VA_ARGS__);                                                                         \
  }                                                                                                            \
  Tensor& name##_out(Tensor& out, const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta,    \
                     const Scalar& alpha) {                                                                    \
    const Destination to = into(out);                                                                          \
    return written(out, __VA_ARGS__);                                                                          \
  }                                                                                                            \
  static_assert(true)

TENSOR_DEFINE_ADDED_PRODUCT(addmv, product_to(named("addmv", kMv), to, a, b, {&self, beta, alpha}));
TENSOR_DEFINE_ADDED_PRODUCT(addmm, product_to(named("addmm", kMm), to, a, b, {&self, beta, alpha}));
TENSOR_DEFINE_ADDED_PRODUCT(baddbmm, product_to(named("baddbmm", kBmm), to, a, b, {&self, beta, alpha}));
TENSOR_DEFINE_ADDED_PRODUCT(addr, addr_to(to, self, a, b, beta, alpha));
TENSOR_DEFINE_ADDED_PRODUCT(addbmm, addbmm_to(to, self, a, b, beta, alpha));

#define TENSOR_DEFINE_WIDENED_PRODUCTS(name, added, form)                                                     \
  Tensor name(const Tensor& a, const Tensor& b, ScalarType dtype) {                                           \
    return product_to(form, {}, a, b, {.dtype = dtype});                                                      \
  }                                                                                                           \
  Tensor& name##_out(Tensor& out, const Tensor& a, const Tensor& b, ScalarType dtype) {                       \
    return written(out, product_to(form, into(out), a, b, {.dtype = dtype}));                                 \
  }                                                                                                           \
  Tensor added(const Tensor& self, const Tensor& a, const Tensor& b, detail::Spelled<ScalarType> dtype,       \
               const Scalar& beta, const Scalar& alpha) {                                                     \
    return product_to(named(#added, form), {}, a, b, {&self, beta, alpha, dtype.value});                      \
  }                                                                                                           \
  Tensor& added##_out(Tensor& out, const Tensor& self, const Tensor& a, const Tensor& b,                      \
                      detail::Spelled<ScalarType> dtype, const Scalar& beta, const Scalar& alpha) {           \
    return written(out, product_to(named(#added, form), into(out), a, b, {&self, beta, alpha, dtype.value})); \
  }                                                                                                           \
  static_assert(true)

TENSOR_DEFINE_WIDENED_PRODUCTS(mm, addmm, kMm);
TENSOR_DEFINE_WIDENED_PRODUCTS(bmm, baddbmm, kBmm);

Tensor linear(const Tensor& input, const Tensor& weight, const Operand& bias) {
  return linear_to({}, input, weight, bias);
}
Tensor& linear_out(Tensor& out, const Tensor& input, const Tensor& weight, const Operand& bias) {
  return written(out, linear_to(into(out), input, weight, bias));
}

}  // namespace tensor
