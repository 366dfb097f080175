// Views that reorder dimensions.

#include "src/ops/view.h"

namespace tensor {
namespace {

Tensor swap_dims(const char* op, const Tensor& self, int64_t dim0, int64_t dim1) {
  const TensorImpl& base = impl_of(op, self);
  dim0 = wrap_dim(op, dim0, base.rank());
  dim1 = wrap_dim(op, dim1, base.rank());
  Tensor result = make_view(base, base.sizes(), base.strides(), base.offset);
  if (dim0 != dim1) impl_of(op, result).layout.swap_dims(dim0, dim1);
  return result;
}

}  // namespace

Tensor permute(const Tensor& self, IntArrayRef dims) {
  ViewDraft draft("permute", self);
  if (dims.size() != draft.sizes.size()) fail("permute", dims, " does not list each dimension of ", draft.sizes);
  wrap_dims("permute", dims, draft.base.rank());
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    draft.sizes[dim] = draft.base.sizes()[draft.wrap(dims[dim])];
    draft.strides[dim] = draft.base.strides()[draft.wrap(dims[dim])];
  }
  return draft.finish();
}

Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) { return swap_dims("transpose", self, dim0, dim1); }

Tensor t(const Tensor& self) {
  if (impl_of("t", self).rank() > 2) fail("t", "needs at most 2 dimensions, but the sizes are ", self.sizes());
  return swap_dims("t", self, 0, -1);
}

Tensor mT(const Tensor& self) {
  const int64_t rank = impl_of("mT", self).rank();
  if (rank == 1) fail("mT", "needs a matrix or a batch of them, but the sizes are ", self.sizes());
  return swap_dims("mT", self, rank == 0 ? 0 : -2, -1);
}

Tensor movedim(const Tensor& self, IntArrayRef source, IntArrayRef destination) {
  const int64_t rank = impl_of("movedim", self).rank();
  if (source.size() != destination.size())
    fail("movedim", "the lists ", source, " and ", destination, " differ in length");
  const DimSet moved = wrap_dims("movedim", source, rank);
  const DimSet taken = wrap_dims("movedim", destination, rank);
  Dims order(rank, 0);
  for (size_t i = 0; i < source.size(); ++i) order[wrap_dim("movedim", destination[i], rank)] = source[i];
  for (int64_t place = 0, next = 0; place < rank; ++place) {
    if (taken[place]) continue;
    while (moved[next]) ++next;
    order[place] = next++;
  }
  return permute(self, order);
}

Tensor movedim(const Tensor& self, int64_t source, int64_t destination) {
  return movedim(self, IntArrayRef(source), IntArrayRef(destination));
}

}  // namespace tensor
