#include "src/ops/output.h"

#include "src/core/elements.h"
#include "src/core/overlap.h"
#include "src/ops/resize.h"

namespace tensor {

void check_writable(const char* op, const TensorImpl& tensor) {
  if (!tensor.layout.contiguous() && overlaps_itself(tensor.view())) {
    fail(op, "cannot write to a tensor that overlaps itself (sizes ", tensor.sizes(), ", strides ", tensor.strides(),
         "); clone it first");
  }
}

void check_holds(const Site& site, const TensorImpl& target, IntArrayRef sizes, ScalarType dtype, Output::Cast cast,
                 bool resizable) {
  check_device(site, target);
  if (cast == Output::Cast::kAllowed ? !canCast(dtype, target.dtype) : dtype != target.dtype)
    fail(site.op, "cannot write a result of dtype ", dtype, " to a tensor of dtype ", target.dtype);
  if (target.sizes() != sizes && !(resizable && target.numel() == 0))
    fail(site.op, "cannot write a result of sizes ", sizes, " to a tensor of sizes ", target.sizes());
}

Output::Output(const Site& site, Destination destination, IntArrayRef sizes, ScalarType dtype, Cast cast)
    : site_(site), sizes_(sizes), dtype_(dtype) {
  check_not_tracing(site.op);
  if (destination.tensor == nullptr) return;
  target_ = &impl_of(site.op, *destination.tensor);
  check_holds(site, *target_, sizes, dtype, cast, destination.resizable);
  dtype_ = target_->dtype;
  resizes_ = target_->sizes() != sizes;
  if (resizes_) {
    check_room(site.op, *target_->storage.get(),
               checked_extent(site.op, sizes, dense_strides(site.op, sizes), target_->offset, dtype_));
  }
  check_writable(site.op, *target_);
}

void Output::protect(const TensorImpl& input, bool elementwise) {
  if (target_ == nullptr) return;
  if (resizes_) {
    staged_ |= target_->storage.get() == input.storage.get();
  } else if (target_->numel() > 0 && input.numel() > 0 && !(elementwise && &input == target_)) {
    const View written = target_->view();
    const View read = input.view();
    staged_ |= may_overlap(written, read) && !(elementwise && same_elements(written, read));
  }
}

void Output::keep_apart_from(Output& other) {
  if (target_ == nullptr || other.target_ == nullptr) return;
  const bool resizes = target_->numel() == 0 || other.target_->numel() == 0;
  const bool one_storage = target_->storage.get() == other.target_->storage.get();
  const bool clash = resizes ? one_storage && target_->address() == other.target_->address()
                             : may_share_elements(target_->view(), other.target_->view());
  if (clash) fail(site_.op, "the two results cannot be written to the same memory");
  // Resizing one could move the Storage under the other.
  if (resizes && one_storage) staged_ = other.staged_ = true;
}

View Output::open(IntArrayRef strides) {
  if (target_ == nullptr || staged_) {
    allocated_ = allocate(site_.op, sizes_, strides, dtype_, site_.device, pinned_);
    return impl_of(site_.op, allocated_).view();
  }
  if (resizes_) relayout(site_.op, *target_, target_->storage, target_->offset, sizes_, strides);
  return target_->view();
}

Tensor Output::close() {
  if (!staged_) return std::move(allocated_);
  const TensorImpl& result = impl_of(site_.op, allocated_);
  if (resizes_) relayout(site_.op, *target_, target_->storage, target_->offset, result.sizes(), result.strides());
  copy_elements(site_, target_->view(), result.view());
  return {};
}

Tensor deliver(const char* op, Destination destination, const Tensor& result) {
  if (destination.tensor == nullptr) return result;
  const TensorImpl& computed = impl_of(op, result);
  const Site site{op, computed.device()};
  Output output(site, destination, computed.sizes(), computed.dtype);
  copy_elements(site, output.open(), computed.view());
  return output.close();
}

}  // namespace tensor
