#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/handle.h"
#include "tensor/options.h"
#include "tensor/scalar.h"

namespace tensor {

/// The memory under one or more tensors, seen as a row of elements of one dtype. Copies of a Storage share it.
class TENSOR_API Storage {
 public:
  /// Refers to no memory.
  Storage() = default;
  /// Allocates `size` uninitialised elements.
  explicit Storage(int64_t size, const TensorOptions& options = {});

  explicit operator bool() const { return impl_.get() != nullptr; }
  /// The number of whole elements.
  int64_t size() const { return static_cast<int64_t>(nbytes() / elementSize(dtype_)); }
  size_t nbytes() const;
  ScalarType dtype() const { return dtype_; }
  Device device() const;
  const void* data() const { return mutable_data(); }
  void* mutable_data() const;
  /// False for memory that came from `from_blob`.
  bool resizable() const;
  /// How many Storages and distinct tensors share the memory.
  size_t use_count() const;
  bool is_alias_of(const Storage& other) const { return *this && impl_.get() == other.impl_.get(); }

  /// Sets every element.
  const Storage& fill_(const Scalar& value) const;
  /// Copies from a Storage of the same size, of any dtype and on any device.
  const Storage& copy_(const Storage& source) const;
  /// A copy, with whichever of dtype and device `options` sets.
  Storage clone(const TensorOptions& options = {}) const;

 private:
  friend struct detail::Access;

  detail::Handle<detail::StorageImpl> impl_;
  ScalarType dtype_ = kByte;
};

}  // namespace tensor
