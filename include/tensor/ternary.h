#pragma once

#include "tensor/operand.h"

// Elementwise functions of three operands, which broadcast against each other.
namespace tensor {

/// `a` where the bool tensor `condition` is true, otherwise `b`.
TENSOR_API Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
TENSOR_API Tensor& where_out(Tensor& out, const Tensor& condition, const Operand& a, const Operand& b);

/// `self` with `value`, a number or a 0-dimensional tensor, wherever the bool tensor `mask` is true.
TENSOR_API Tensor masked_fill(const Tensor& self, const Tensor& mask, const Operand& value);
TENSOR_API Tensor& masked_fill_(Tensor& self, const Tensor& mask, const Operand& value);
TENSOR_API Tensor& masked_fill_out(Tensor& out, const Tensor& self, const Tensor& mask, const Operand& value);

/// minimum(maximum(self, min), max). One bound may be absent.
TENSOR_API Tensor clamp(const Tensor& self, const Operand& min = {}, const Operand& max = {});
TENSOR_API Tensor& clamp_(Tensor& self, const Operand& min = {}, const Operand& max = {});
TENSOR_API Tensor& clamp_out(Tensor& out, const Tensor& self, const Operand& min = {}, const Operand& max = {});

/// start + weight * (end - start), exact at the weights 0 and 1.
TENSOR_API Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);
TENSOR_API Tensor& lerp_(Tensor& start, const Tensor& end, const Operand& weight);
TENSOR_API Tensor& lerp_out(Tensor& out, const Tensor& start, const Tensor& end, const Operand& weight);

/// self + value * a * b.
TENSOR_API Tensor addcmul(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value = 1);
TENSOR_API Tensor& addcmul_(Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value = 1);
TENSOR_API Tensor& addcmul_out(Tensor& out, const Tensor& self, const Tensor& a, const Tensor& b,
                               const Scalar& value = 1);

/// self + value * a / b, in a float type.
TENSOR_API Tensor addcdiv(const Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value = 1);
TENSOR_API Tensor& addcdiv_(Tensor& self, const Tensor& a, const Tensor& b, const Scalar& value = 1);
TENSOR_API Tensor& addcdiv_out(Tensor& out, const Tensor& self, const Tensor& a, const Tensor& b,
                               const Scalar& value = 1);

namespace detail {

template <class Self>
class TernaryMethods : public Methods<Self, TernaryMethods<Self>> {
  TENSOR_METHODS_OF(TernaryMethods)
  /// This tensor where `condition` is true, otherwise `other`.
  Self where(const Self& condition, const Operand& other) const { TENSOR_FORWARD(where, condition, self(), other); }
  Self masked_fill(const Self& mask, const Operand& value) const { TENSOR_FORWARD(masked_fill, self(), mask, value); }
  Self& masked_fill_(const Self& mask, const Operand& value) const {
    TENSOR_FORWARD(masked_fill_, target(), mask, value);
  }
  Self clamp(const Operand& min = {}, const Operand& max = {}) const { TENSOR_FORWARD(clamp, self(), min, max); }
  Self& clamp_(const Operand& min = {}, const Operand& max = {}) const { TENSOR_FORWARD(clamp_, target(), min, max); }
  Self lerp(const Self& end, const Operand& weight) const { TENSOR_FORWARD(lerp, self(), end, weight); }
  Self& lerp_(const Self& end, const Operand& weight) const { TENSOR_FORWARD(lerp_, target(), end, weight); }
  Self addcmul(const Self& a, const Self& b, const Scalar& value = 1) const {
    TENSOR_FORWARD(addcmul, self(), a, b, value);
  }
  Self& addcmul_(const Self& a, const Self& b, const Scalar& value = 1) const {
    TENSOR_FORWARD(addcmul_, target(), a, b, value);
  }
  Self addcdiv(const Self& a, const Self& b, const Scalar& value = 1) const {
    TENSOR_FORWARD(addcdiv, self(), a, b, value);
  }
  Self& addcdiv_(const Self& a, const Self& b, const Scalar& value = 1) const {
    TENSOR_FORWARD(addcdiv_, target(), a, b, value);
  }
};

}  // namespace detail
}  // namespace tensor
