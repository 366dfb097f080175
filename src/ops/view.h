#pragma once

#include "src/core/tensor_impl.h"

namespace tensor {

/// A view in the making: it starts as its source's layout and is edited into place.
struct ViewDraft {
  ViewDraft(const char* name, const Tensor& self)
      : op(name), base(impl_of(name, self)), sizes(base.sizes()), strides(base.strides()), offset(base.offset) {}

  int64_t wrap(int64_t dim) const { return wrap_dim(op, dim, base.rank()); }

  /// `wrap` for an operation that needs the dimension to exist.
  int64_t existing(int64_t dim) const {
    if (base.rank() == 0) fail<IndexError>(op, "a 0-dimensional tensor has no dimension ", dim);
    return wrap(dim);
  }

  void erase(int64_t dim) {
    sizes.erase(dim);
    strides.erase(dim);
  }

  void insert(size_t dim, int64_t size, int64_t stride) {
    if (sizes.size() == kMaxRank) fail(op, "the result's rank would be above the limit of ", kMaxRank);
    sizes.insert(dim, size);
    strides.insert(dim, stride);
  }

  Tensor finish() const { return make_view(base, sizes, strides, offset); }

  const char* op;
  const TensorImpl& base;
  Dims sizes;
  Dims strides;
  int64_t offset;
};

}  // namespace tensor
