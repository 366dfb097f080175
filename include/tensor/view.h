#pragma once

#include <optional>
#include <vector>

#include "tensor/tensor_base.h"

// A view shares its source's Storage: nothing is copied, and a write through one shows in the other.
namespace tensor {

/// Any sizes, strides and offset (by default `self`'s) that stay inside the Storage.
TENSOR_API Tensor as_strided(const Tensor& self, IntArrayRef sizes, IntArrayRef strides,
                             std::optional<int64_t> storage_offset = {});
/// A second tensor with the same layout.
TENSOR_API Tensor alias(const Tensor& self);

/// The same elements under new sizes, of which one may be -1; throws if the strides do not allow it.
TENSOR_API Tensor view(const Tensor& self, IntArrayRef sizes);
/// The same bytes as another dtype. The last size scales with the ratio of the element sizes.
TENSOR_API Tensor view(const Tensor& self, ScalarType dtype);
/// `view` where the strides allow it, otherwise a copy.
TENSOR_API Tensor reshape(const Tensor& self, IntArrayRef sizes);
/// Reshapes dimensions `start_dim` to `end_dim`, inclusive, into one.
TENSOR_API Tensor flatten(const Tensor& self, int64_t start_dim = 0, int64_t end_dim = -1);
/// Splits one dimension into several, of which one may be -1.
TENSOR_API Tensor unflatten(const Tensor& self, int64_t dim, IntArrayRef sizes);
/// Drops dimensions of size 1: all of them, or those among the given ones.
TENSOR_API Tensor squeeze(const Tensor& self);
TENSOR_API Tensor squeeze(const Tensor& self, int64_t dim);
TENSOR_API Tensor squeeze(const Tensor& self, IntArrayRef dims);
/// Inserts a dimension of size 1.
TENSOR_API Tensor unsqueeze(const Tensor& self, int64_t dim);
/// Repeats dimensions of size 1 and adds leading ones, with stride 0. A size of -1 keeps the dimension.
TENSOR_API Tensor expand(const Tensor& self, IntArrayRef sizes);
/// The same as `expand`.
TENSOR_API Tensor broadcast_to(const Tensor& self, IntArrayRef sizes);

/// Dimension i of the result is dimension `dims[i]` of `self`.
TENSOR_API Tensor permute(const Tensor& self, IntArrayRef dims);
/// Swaps two dimensions.
TENSOR_API Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1);
/// Transposes a matrix; lower ranks are unchanged.
TENSOR_API Tensor t(const Tensor& self);
/// Swaps the last two dimensions.
TENSOR_API Tensor mT(const Tensor& self);
/// Moves dimensions to new places; the others keep their order.
TENSOR_API Tensor movedim(const Tensor& self, IntArrayRef source, IntArrayRef destination);
TENSOR_API Tensor movedim(const Tensor& self, int64_t source, int64_t destination);

/// `length` positions of a dimension from `start` on.
TENSOR_API Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length);
/// The same from a 0-dimensional tensor, which waits for a GPU.
TENSOR_API Tensor narrow(const Tensor& self, int64_t dim, const Tensor& start, int64_t length);
/// One position of a dimension, which the result lacks.
TENSOR_API Tensor select(const Tensor& self, int64_t dim, int64_t index);
/// Python's `start:end:step` along a dimension, with a positive step.
TENSOR_API Tensor slice(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
                        std::optional<int64_t> end = {}, int64_t step = 1);
/// The diagonal of two dimensions, as the last dimension. A positive offset lies above the main one.
TENSOR_API Tensor diagonal(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Windows of `size` positions, `step` apart, in a new last dimension.
TENSOR_API Tensor unfold(const Tensor& self, int64_t dim, int64_t size, int64_t step);

/// Pieces of `split_size` positions; the last may be shorter.
TENSOR_API std::vector<Tensor> split(const Tensor& self, int64_t split_size, int64_t dim = 0);
/// Pieces of the given lengths, which add up to the dimension's.
TENSOR_API std::vector<Tensor> split_with_sizes(const Tensor& self, IntArrayRef split_sizes, int64_t dim = 0);
TENSOR_API std::vector<Tensor> split(const Tensor& self, IntArrayRef split_sizes, int64_t dim = 0);
/// At most `chunks` pieces of equal length; the last may be shorter.
TENSOR_API std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim = 0);
/// `select` at every position of a dimension.
TENSOR_API std::vector<Tensor> unbind(const Tensor& self, int64_t dim = 0);

/// Makes `self`, and every handle on it, a view like `source`, which has its dtype and device.
TENSOR_API Tensor& set_(Tensor& self, const Tensor& source);
/// The same onto a Storage, which grows if it is too small. Empty `strides` mean contiguous.
TENSOR_API Tensor& set_(Tensor& self, const Storage& source, int64_t storage_offset, IntArrayRef sizes,
                        IntArrayRef strides = {});
/// Gives `self` new sizes and dense strides. The Storage grows if it must, and keeps its contents.
TENSOR_API const Tensor& resize_(const Tensor& self, IntArrayRef sizes, std::optional<MemoryFormat> format = {});
/// `resize_` to another tensor's sizes.
TENSOR_API const Tensor& resize_as_(const Tensor& self, const Tensor& other, std::optional<MemoryFormat> format = {});

namespace detail {

TENSOR_API int64_t index_value(const Tensor& index);

template <class Self>
class ViewMethods : public Methods<Self, ViewMethods<Self>> {
  TENSOR_METHODS_OF(ViewMethods)
  Self as_strided(IntArrayRef sizes, IntArrayRef strides, std::optional<int64_t> storage_offset = {}) const {
    TENSOR_FORWARD(as_strided, self(), sizes, strides, storage_offset);
  }
  Self alias() const { TENSOR_FORWARD(alias, self()); }
  Self view(IntArrayRef sizes) const { TENSOR_FORWARD(view, self(), sizes); }
  Self view(std::initializer_list<int64_t> sizes) const { return view(IntArrayRef(sizes)); }
  Self view(ScalarType dtype) const { TENSOR_FORWARD(view, self(), dtype); }
  Self view_as(const Self& other) const { return view(other.sizes()); }
  Self reshape(IntArrayRef sizes) const { TENSOR_FORWARD(reshape, self(), sizes); }
  Self reshape_as(const Self& other) const { return reshape(other.sizes()); }
  Self flatten(int64_t start_dim = 0, int64_t end_dim = -1) const {
    TENSOR_FORWARD(flatten, self(), start_dim, end_dim);
  }
  Self unflatten(int64_t dim, IntArrayRef sizes) const { TENSOR_FORWARD(unflatten, self(), dim, sizes); }
  Self squeeze() const { TENSOR_FORWARD(squeeze, self()); }
  Self squeeze(int64_t dim) const { TENSOR_FORWARD(squeeze, self(), dim); }
  Self squeeze(IntArrayRef dims) const { TENSOR_FORWARD(squeeze, self(), dims); }
  Self unsqueeze(int64_t dim) const { TENSOR_FORWARD(unsqueeze, self(), dim); }
  Self expand(IntArrayRef sizes, bool /*implicit*/ = false) const { TENSOR_FORWARD(expand, self(), sizes); }
  Self expand_as(const Self& other) const { return expand(other.sizes()); }
  Self broadcast_to(IntArrayRef sizes) const { TENSOR_FORWARD(broadcast_to, self(), sizes); }

  Self permute(IntArrayRef dims) const { TENSOR_FORWARD(permute, self(), dims); }
  Self transpose(int64_t dim0, int64_t dim1) const { TENSOR_FORWARD(transpose, self(), dim0, dim1); }
  Self t() const { TENSOR_FORWARD(t, self()); }
  Self mT() const { TENSOR_FORWARD(mT, self()); }
  Self movedim(IntArrayRef source, IntArrayRef destination) const {
    TENSOR_FORWARD(movedim, self(), source, destination);
  }
  Self movedim(int64_t source, int64_t destination) const { TENSOR_FORWARD(movedim, self(), source, destination); }

  Self narrow(int64_t dim, int64_t start, int64_t length) const { TENSOR_FORWARD(narrow, self(), dim, start, length); }
  Self narrow(int64_t dim, const Self& start, int64_t length) const {
    TENSOR_FORWARD(narrow, self(), dim, start, length);
  }
  Self select(int64_t dim, int64_t index) const { TENSOR_FORWARD(select, self(), dim, index); }
  Self slice(int64_t dim = 0, std::optional<int64_t> start = {}, std::optional<int64_t> end = {},
             int64_t step = 1) const {
    TENSOR_FORWARD(slice, self(), dim, start, end, step);
  }
  Self operator[](int64_t index) const { return select(0, index); }
  /// `index` is a 0-dimensional integer tensor, whose value is read on the host.
  Self operator[](const Self& index) const { return select(0, index_value(index)); }
  Self diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const {
    TENSOR_FORWARD(diagonal, self(), offset, dim1, dim2);
  }
  Self unfold(int64_t dim, int64_t size, int64_t step) const { TENSOR_FORWARD(unfold, self(), dim, size, step); }

  std::vector<Self> split(int64_t split_size, int64_t dim = 0) const { TENSOR_FORWARD(split, self(), split_size, dim); }
  std::vector<Self> split(IntArrayRef split_sizes, int64_t dim = 0) const { return split_with_sizes(split_sizes, dim); }
  std::vector<Self> split_with_sizes(IntArrayRef split_sizes, int64_t dim = 0) const {
    TENSOR_FORWARD(split_with_sizes, self(), split_sizes, dim);
  }
  std::vector<Self> chunk(int64_t chunks, int64_t dim = 0) const { TENSOR_FORWARD(chunk, self(), chunks, dim); }
  std::vector<Self> unbind(int64_t dim = 0) const { TENSOR_FORWARD(unbind, self(), dim); }

  // The in-place views change this tensor's layout and leave its elements alone.
  Self& squeeze_() const { return set_(squeeze()); }
  Self& squeeze_(int64_t dim) const { return set_(squeeze(dim)); }
  Self& squeeze_(IntArrayRef dims) const { return set_(squeeze(dims)); }
  Self& unsqueeze_(int64_t dim) const { return set_(unsqueeze(dim)); }
  Self& transpose_(int64_t dim0, int64_t dim1) const { return set_(transpose(dim0, dim1)); }
  Self& t_() const { return set_(t()); }
  Self& as_strided_(IntArrayRef sizes, IntArrayRef strides, std::optional<int64_t> storage_offset = {}) const {
    return set_(as_strided(sizes, strides, storage_offset));
  }
  /// Becomes an empty vector with a Storage of its own.
  Self& set_() const { return set_(self().new_empty({0})); }
  Self& set_(const Self& source) const { TENSOR_FORWARD(set_, target(), source); }
  /// Becomes a vector over the whole Storage.
  Self& set_(const Storage& source) const {
    return set_(source, 0, static_cast<int64_t>(source.nbytes() / self().itemsize()));
  }
  /// The offset counts from the first element of `source`.
  Self& set_(const Self& source, int64_t storage_offset, IntArrayRef sizes, IntArrayRef strides = {}) const {
    return set_(source.storage(), source.storage_offset() + storage_offset, sizes, strides);
  }
  Self& set_(const Storage& source, int64_t storage_offset, IntArrayRef sizes, IntArrayRef strides = {}) const {
    TENSOR_FORWARD(set_, target(), source, storage_offset, sizes, strides);
  }
  const Self& resize_(IntArrayRef sizes, std::optional<MemoryFormat> format = {}) const {
    TENSOR_FORWARD(resize_, self(), sizes, format);
  }
  const Self& resize_as_(const Self& other, std::optional<MemoryFormat> format = {}) const {
    TENSOR_FORWARD(resize_as_, self(), other, format);
  }
};

}  // namespace detail
}  // namespace tensor
