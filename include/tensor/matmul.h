#pragma once

#include <optional>

#include "tensor/operand.h"

// Products take factors of one dtype other than bool. The 16-bit floats accumulate in float32, and integers wrap.
namespace tensor {

/// Whether a GPU may round float32 factors to TF32's 11 bits, which is several times faster. Initially off.
TENSOR_API void set_allow_tf32(bool allowed);
/// What was last set.
TENSOR_API bool allow_tf32();

#define TENSOR_PRODUCT(name)                                \
  TENSOR_API Tensor name(const Tensor& a, const Tensor& b); \
  TENSOR_API Tensor& name##_out(Tensor& out, const Tensor& a, const Tensor& b)

TENSOR_PRODUCT(dot);     ///< Of two vectors.
TENSOR_PRODUCT(mv);      ///< Of a matrix and a vector.
TENSOR_PRODUCT(mm);      ///< Of two matrices.
TENSOR_PRODUCT(bmm);     ///< Of two batches of matrices, of one size.
TENSOR_PRODUCT(matmul);  ///< Of vectors, or of matrices in the last two dimensions; the others broadcast.
TENSOR_PRODUCT(outer);   ///< Each element of one vector times each of another, in their common dtype.

/// `beta` times `self`, broadcast, plus `alpha` times a product. A term whose factor is 0 is not read.
#define TENSOR_ADDED_PRODUCT(name)                                                                     \
  TENSOR_API Tensor name(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta = 1, \
                         const Scalar& alpha = 1);                                                     \
  TENSOR_API Tensor& name##_(Tensor& self, const Tensor& a, const Tensor& b, const Scalar& beta = 1,   \
                             const Scalar& alpha = 1);                                                 \
  TENSOR_API Tensor& name##_out(Tensor& out, const Tensor& self, const Tensor& a, const Tensor& b,     \
                                const Scalar& beta = 1, const Scalar& alpha = 1)

TENSOR_ADDED_PRODUCT(addmv);    ///< With `mv`.
TENSOR_ADDED_PRODUCT(addmm);    ///< With `mm`.
TENSOR_ADDED_PRODUCT(addr);     ///< With `outer`.
TENSOR_ADDED_PRODUCT(baddbmm);  ///< With `bmm`.
TENSOR_ADDED_PRODUCT(addbmm);   ///< With the sum of `bmm` over the batch.

/// These also give a float32 result of 16-bit factors, which is not rounded to 16 bits on the way. `dtype` is that or
/// the factors', and so is the dtype of `self`.
#define TENSOR_WIDENED_PRODUCTS(name, added)                                                                       \
  TENSOR_API Tensor name(const Tensor& a, const Tensor& b, ScalarType dtype);                                      \
  TENSOR_API Tensor& name##_out(Tensor& out, const Tensor& a, const Tensor& b, ScalarType dtype);                  \
  TENSOR_API Tensor added(const Tensor& self, const Tensor& a, const Tensor& b, detail::Spelled<ScalarType> dtype, \
                          const Scalar& beta = 1, const Scalar& alpha = 1);                                        \
  TENSOR_API Tensor& added##_out(Tensor& out, const Tensor& self, const Tensor& a, const Tensor& b,                \
                                 detail::Spelled<ScalarType> dtype, const Scalar& beta = 1, const Scalar& alpha = 1)

TENSOR_WIDENED_PRODUCTS(mm, addmm);
TENSOR_WIDENED_PRODUCTS(bmm, baddbmm);
#undef TENSOR_WIDENED_PRODUCTS

/// `input` times the transpose of `weight`, plus any bias.
TENSOR_API Tensor linear(const Tensor& input, const Tensor& weight, const Operand& bias = {});
TENSOR_API Tensor& linear_out(Tensor& out, const Tensor& input, const Tensor& weight, const Operand& bias = {});

/// The p-norm distance from each row of `a` to each row of `b`; the dimensions before the last two broadcast. Only with
/// `mode` 1 does p = 2 go through a product, which is faster for long rows and loses small distances to cancellation.
TENSOR_API Tensor cdist(const Tensor& a, const Tensor& b, double p = 2, std::optional<int64_t> mode = {});

/// Cross products along `dim`, by default the first of size 3.
TENSOR_API Tensor cross(const Tensor& a, const Tensor& b, std::optional<int64_t> dim = {});
TENSOR_API Tensor& cross_out(Tensor& out, const Tensor& a, const Tensor& b, std::optional<int64_t> dim = {});

/// A copy of a matrix's diagonal, or the matrix with a vector as its diagonal. A positive `offset` is above the main
/// one.
TENSOR_API Tensor diag(const Tensor& self, int64_t offset = 0);
TENSOR_API Tensor& diag_out(Tensor& out, const Tensor& self, int64_t offset = 0);
/// The sum of a matrix's diagonal.
TENSOR_API Tensor trace(const Tensor& self);

/// Matrices with zeros above a diagonal.
TENSOR_API Tensor tril(const Tensor& self, int64_t offset = 0);
TENSOR_API Tensor& tril_(Tensor& self, int64_t offset = 0);
TENSOR_API Tensor& tril_out(Tensor& out, const Tensor& self, int64_t offset = 0);
/// The same below it.
TENSOR_API Tensor triu(const Tensor& self, int64_t offset = 0);
TENSOR_API Tensor& triu_(Tensor& self, int64_t offset = 0);
TENSOR_API Tensor& triu_out(Tensor& out, const Tensor& self, int64_t offset = 0);

#undef TENSOR_PRODUCT
#undef TENSOR_ADDED_PRODUCT

namespace detail {

#define TENSOR_ADDED_PRODUCT(name)                                                                     \
  Self name(const Self& a, const Self& b, const Scalar& beta = 1, const Scalar& alpha = 1) const {     \
    TENSOR_FORWARD(name, self(), a, b, beta, alpha);                                                   \
  }                                                                                                    \
  Self& name##_(const Self& a, const Self& b, const Scalar& beta = 1, const Scalar& alpha = 1) const { \
    TENSOR_FORWARD(name##_, target(), a, b, beta, alpha);                                              \
  }                                                                                                    \
  static_assert(true)

template <class Self>
class MatmulMethods : public Methods<Self, MatmulMethods<Self>> {
  TENSOR_METHODS_OF(MatmulMethods)
  Self dot(const Self& other) const { TENSOR_FORWARD(dot, self(), other); }
  Self mv(const Self& other) const { TENSOR_FORWARD(mv, self(), other); }
  Self mm(const Self& other) const { TENSOR_FORWARD(mm, self(), other); }
  Self bmm(const Self& other) const { TENSOR_FORWARD(bmm, self(), other); }
  Self matmul(const Self& other) const { TENSOR_FORWARD(matmul, self(), other); }
  Self outer(const Self& other) const { TENSOR_FORWARD(outer, self(), other); }
  TENSOR_ADDED_PRODUCT(addmv);
  TENSOR_ADDED_PRODUCT(addmm);
  TENSOR_ADDED_PRODUCT(addr);
  TENSOR_ADDED_PRODUCT(baddbmm);
  TENSOR_ADDED_PRODUCT(addbmm);
  Self cross(const Self& other, std::optional<int64_t> dim = {}) const { TENSOR_FORWARD(cross, self(), other, dim); }
  Self diag(int64_t offset = 0) const { TENSOR_FORWARD(diag, self(), offset); }
  Self trace() const { TENSOR_FORWARD(trace, self()); }
  Self tril(int64_t offset = 0) const { TENSOR_FORWARD(tril, self(), offset); }
  Self& tril_(int64_t offset = 0) const { TENSOR_FORWARD(tril_, target(), offset); }
  Self triu(int64_t offset = 0) const { TENSOR_FORWARD(triu, self(), offset); }
  Self& triu_(int64_t offset = 0) const { TENSOR_FORWARD(triu_, target(), offset); }
};

#undef TENSOR_ADDED_PRODUCT

}  // namespace detail
}  // namespace tensor
