// Views of some of the elements.

#include "src/ops/view.h"

namespace tensor {
namespace {

/// Python's reading of a slice bound.
int64_t clamp_bound(int64_t bound, int64_t size) {
  return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
}

/// The stride of every `step`th position. A step past the end is never taken, and must not overflow.
int64_t stepped_stride(int64_t stride, int64_t step, int64_t size) {
  return stride * std::min(step, std::max<int64_t>(size, 1));
}

/// An empty or expanded tensor can have more pieces than any host has room for.
size_t checked_piece_count(const char* op, int64_t count) {
  if (count > INT32_MAX) fail<OutOfMemoryError>(op, "cannot make ", count, " tensors");
  return static_cast<size_t>(count);
}

/// Consecutive pieces of one dimension.
class Cutter {
 public:
  Cutter(const char* op, const Tensor& self, int64_t dim) : draft_(op, self), dim_(draft_.existing(dim)) {}

  int64_t size() const { return draft_.base.sizes()[dim_]; }
  void cut(int64_t length) {
    draft_.sizes[dim_] = length;
    pieces_.push_back(draft_.finish());
    draft_.offset += length * draft_.strides[dim_];
  }
  std::vector<Tensor> pieces() { return std::move(pieces_); }

  std::vector<Tensor> cut_evenly(int64_t count, int64_t length) {
    pieces_.reserve(checked_piece_count(draft_.op, count));
    for (int64_t piece = 0; piece < count; ++piece) cut(std::min(length, size() - piece * length));
    return pieces();
  }

 private:
  ViewDraft draft_;
  int64_t dim_;
  std::vector<Tensor> pieces_;
};

int64_t integer_in(const char* op, const Tensor& index) {
  check_not_tracing(op);
  const TensorImpl& given = impl_of(op, index);
  if (given.rank() != 0 || !isIntegralType(given.dtype, /*include_bool=*/false))
    fail<IndexError>(op, "needs a 0-dimensional integer index, but got ", given.dtype, " ", given.sizes());
  return index.item<int64_t>();
}

}  // namespace

Tensor as_strided(const Tensor& self, IntArrayRef sizes, IntArrayRef strides, std::optional<int64_t> storage_offset) {
  const TensorImpl& base = impl_of("as_strided", self);
  const int64_t offset = storage_offset.value_or(base.offset);
  const int64_t bytes = checked_extent("as_strided", sizes, strides, offset, base.dtype);
  if (bytes > base.storage->bytes) {
    fail("as_strided", "sizes ", sizes, " with strides ", strides, " at offset ", offset, " need ", bytes,
         " bytes, but the Storage has ", base.storage->bytes);
  }
  return make_view(base, sizes, strides, offset);
}

Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  ViewDraft draft("narrow", self);
  dim = draft.existing(dim);
  const int64_t size = draft.sizes[dim];
  const int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    fail<IndexError>("narrow", length, " positions from ", start, " do not fit dimension ", dim, " of ", draft.sizes);
  }
  draft.sizes[dim] = length;
  draft.offset += first * draft.strides[dim];
  return draft.finish();
}

Tensor select(const Tensor& self, int64_t dim, int64_t index) {
  ViewDraft draft("select", self);
  dim = draft.existing(dim);
  const int64_t size = draft.sizes[dim];
  if (index < -size || index >= size) {
    fail<IndexError>("select", "index ", index, " is out of range for dimension ", dim, " of ", draft.sizes);
  }
  draft.offset += (index < 0 ? index + size : index) * draft.strides[dim];
  draft.erase(dim);
  return draft.finish();
}

int64_t detail::index_value(const Tensor& index) { return integer_in("operator[]", index); }

Tensor narrow(const Tensor& self, int64_t dim, const Tensor& start, int64_t length) {
  return narrow(self, dim, integer_in("narrow", start), length);
}

Tensor slice(const Tensor& self, int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end, int64_t step) {
  ViewDraft draft("slice", self);
  dim = draft.existing(dim);
  if (step <= 0) fail("slice", "the step, ", step, ", must be positive");
  const int64_t size = draft.sizes[dim];
  const int64_t first = clamp_bound(start.value_or(0), size);
  draft.sizes[dim] = ceil_div(std::max<int64_t>(clamp_bound(end.value_or(size), size) - first, 0), step);
  draft.offset += first * draft.strides[dim];
  draft.strides[dim] = stepped_stride(draft.strides[dim], step, size);
  return draft.finish();
}

Tensor diagonal(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  ViewDraft draft("diagonal", self);
  dim1 = draft.existing(dim1);
  dim2 = draft.existing(dim2);
  if (dim1 == dim2) fail("diagonal", "needs two different dimensions, but got ", dim1, " twice");
  const int64_t row = -std::clamp<int64_t>(offset, -draft.sizes[dim1], 0);
  const int64_t column = std::clamp<int64_t>(offset, 0, draft.sizes[dim2]);
  const int64_t length = std::min(draft.sizes[dim1] - row, draft.sizes[dim2] - column);
  const int64_t stride = draft.strides[dim1] + draft.strides[dim2];
  if (length > 0) draft.offset += row * draft.strides[dim1] + column * draft.strides[dim2];
  draft.erase(std::max(dim1, dim2));
  draft.erase(std::min(dim1, dim2));
  draft.insert(draft.sizes.size(), length, stride);
  return draft.finish();
}

Tensor unfold(const Tensor& self, int64_t dim, int64_t size, int64_t step) {
  ViewDraft draft("unfold", self);
  dim = draft.wrap(dim);
  const bool exists = !draft.sizes.empty();
  const int64_t length = exists ? draft.sizes[dim] : 1;
  if (size < 0 || size > length || step <= 0) {
    fail("unfold", "cannot take windows of ", size, " in steps of ", step, " from a dimension of size ", length);
  }
  draft.insert(draft.sizes.size(), size, exists ? draft.strides[dim] : 1);
  if (exists) {
    draft.sizes[dim] = (length - size) / step + 1;
    draft.strides[dim] = stepped_stride(draft.strides[dim], step, length);
  }
  check_dense_bytes("unfold", draft.sizes, draft.base.dtype);
  return draft.finish();
}

std::vector<Tensor> split(const Tensor& self, int64_t split_size, int64_t dim) {
  Cutter cutter("split", self, dim);
  if (split_size < (cutter.size() == 0 ? 0 : 1)) {
    fail("split", "cannot cut a dimension of size ", cutter.size(), " into pieces of ", split_size);
  }
  return cutter.cut_evenly(cutter.size() == 0 ? 1 : ceil_div(cutter.size(), split_size), split_size);
}

std::vector<Tensor> split_with_sizes(const Tensor& self, IntArrayRef split_sizes, int64_t dim) {
  Cutter cutter("split_with_sizes", self, dim);
  const auto refuse = [&] {
    fail("split_with_sizes", "the lengths ", split_sizes, " do not add up to ", cutter.size());
  };
  int64_t left = cutter.size();
  for (const int64_t length : split_sizes) {
    if (length < 0 || length > left) refuse();
    cutter.cut(length);
    left -= length;
  }
  if (left != 0) refuse();
  return cutter.pieces();
}

std::vector<Tensor> split(const Tensor& self, IntArrayRef split_sizes, int64_t dim) {
  return split_with_sizes(self, split_sizes, dim);
}

std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim) {
  Cutter cutter("chunk", self, dim);
  if (chunks <= 0) fail("chunk", "the number of chunks, ", chunks, ", must be positive");
  const int64_t length = ceil_div(cutter.size(), chunks);
  return cutter.cut_evenly(length == 0 ? chunks : ceil_div(cutter.size(), length), length);
}

std::vector<Tensor> unbind(const Tensor& self, int64_t dim) {
  ViewDraft draft("unbind", self);
  dim = draft.existing(dim);
  std::vector<Tensor> pieces(checked_piece_count("unbind", draft.sizes[dim]));
  const int64_t stride = draft.strides[dim];
  draft.erase(dim);
  for (Tensor& piece : pieces) {
    piece = draft.finish();
    draft.offset += stride;
  }
  return pieces;
}

}  // namespace tensor
