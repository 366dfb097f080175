#pragma once

// One function serves an operation's fresh, `_out` and in-place forms by taking a Destination.

#include "src/core/backend.h"
#include "src/core/tensor_impl.h"

namespace tensor {

/// Where the caller wants a result. The default is a fresh tensor.
struct Destination {
  const Tensor* tensor = nullptr;
  /// An empty `out` takes the result's sizes; an operand overwritten in place does not.
  bool resizable = false;
};

inline Destination into(const Tensor& out) { return {&out, true}; }
inline Destination in_place(const Tensor& self) { return {&self, false}; }

/// Ends an `_out` or in-place form: `return written(out, operation(into(out), ...))`.
inline Tensor& written(Tensor& destination, const Tensor& /*undefined*/) { return destination; }

/// The dtype of the caller's tensor, if there is one.
inline std::optional<ScalarType> dtype_of(const char* op, Destination destination) {
  if (destination.tensor == nullptr) return std::nullopt;
  return impl_of(op, *destination.tensor).dtype;
}

/// Throws unless `tensor` is on the site's device.
inline void check_device(const Site& site, const TensorImpl& tensor) {
  if (tensor.device() != site.device) {
    fail(site.op, "the operands are on different devices, ", site.device, " and ", tensor.device());
  }
}

/// The same for an input, which may also be on a GPU that the site's has peer access to.
inline void admit_input(Site& site, const TensorImpl& tensor) {
  const bool other_gpu = tensor.device() != site.device && site.device.is_cuda() && tensor.device().is_cuda();
  if (!other_gpu || !cuda_backend().admit_peer(site, tensor.device())) check_device(site, tensor);
}

inline void check_floating(const char* op, ScalarType dtype) {
  if (!isFloatingType(dtype)) fail(op, dtype, " is not supported");
}

inline void check_same_dtype(const char* op, ScalarType a, ScalarType b) {
  if (a != b) fail(op, "the dtypes ", a, " and ", b, " differ");
}

/// Null for an operand that is absent or undefined.
inline const Tensor* optional_tensor(const char* op, const char* name, const Operand& operand) {
  if (operand.is_number()) fail(op, name, " must be a tensor");
  return operand.is_tensor() && operand.tensor().defined() ? &operand.tensor() : nullptr;
}

/// Throws if two positions of `tensor` share an element.
void check_writable(const char* op, const TensorImpl& tensor);

/// One result on its way from a kernel to its Destination. Construction checks and changes nothing, so an operation
/// can refuse its arguments until it calls `open`.
class Output {
 public:
  enum class Cast : uint8_t { kRefused, kAllowed };

  /// `sizes` must outlive this object. With Cast::kAllowed the caller's tensor may have any dtype that `dtype` casts
  /// to.
  Output(const Site& site, Destination destination, IntArrayRef sizes, ScalarType dtype, Cast cast = Cast::kRefused);

  /// Keeps the kernel from overwriting `input` while it reads it.
  void protect(const TensorImpl& input) { protect(input, /*elementwise=*/false); }
  /// The same for a kernel that reads each element before it writes that position, and no other.
  void protect_elementwise(const TensorImpl& input) { protect(input, /*elementwise=*/true); }
  /// Refuses two results of one call that would share memory.
  void keep_apart_from(Output& other);
  /// For a kernel that writes only contiguous results.
  void keep_contiguous() { staged_ |= target_ != nullptr && !target_->layout.contiguous(); }
  /// Has a fresh result allocated in pinned memory.
  void pin() { pinned_ = true; }
  /// Has the kernel write a temporary tensor, which `close` copies to the caller's.
  void stage() { staged_ = target_ != nullptr; }

  /// The same, with a temporary of `dtype`, unless the caller's tensor has that.
  void stage_as(ScalarType dtype) {
    if (std::exchange(dtype_, dtype) != dtype) stage();
  }

  /// What the kernel writes. Any tensor allocated or resized for it gets the given dense strides.
  View open(IntArrayRef strides);
  View open() { return open(dense_strides(site_.op, sizes_)); }

  /// Delivers the result. Returns it if it is fresh, and otherwise an undefined tensor.
  Tensor close();

 private:
  void protect(const TensorImpl& input, bool elementwise);

  Site site_;
  IntArrayRef sizes_;
  ScalarType dtype_;
  TensorImpl* target_ = nullptr;
  bool resizes_ = false;
  bool staged_ = false;
  bool pinned_ = false;
  Tensor allocated_;
};

/// Throws unless `target` can take a result, if need be by growing from empty.
void check_holds(const Site& site, const TensorImpl& target, IntArrayRef sizes, ScalarType dtype, Output::Cast cast,
                 bool resizable);

/// Hands over a result that was computed in a tensor of its own.
Tensor deliver(const char* op, Destination destination, const Tensor& result);

}  // namespace tensor
