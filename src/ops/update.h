#pragma once

#include "src/ops/output.h"

namespace tensor {

/// The result of an operation that changes some elements of `self`: in place, or in a copy of it.
class Update {
 public:
  /// `self` must outlive this object. `format` is that of a fresh result.
  Update(const char* op, Destination destination, const Tensor& self, MemoryFormat format = MemoryFormat::Contiguous);

  Site& site() { return site_; }
  const TensorImpl& self() const { return self_; }

  /// `input`, or a copy of it if writing the result could change it.
  Tensor read(const Tensor& input);
  /// The same for values, which must have the result's dtype.
  Tensor read_values(const Tensor& values);

  /// The result, so far equal to `self`.
  View open();
  Tensor close() { return output_.close(); }

 private:
  const TensorImpl& self_;
  Site site_;
  Destination destination_;
  MemoryFormat format_;
  Output output_;
};

}  // namespace tensor
