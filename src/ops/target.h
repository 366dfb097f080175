#pragma once

#include "src/ops/output.h"

namespace tensor {

/// Where a factory's result goes, and as what.
struct Target {
  Site site;
  ScalarType dtype;
  Destination destination;
  MemoryFormat format;
  bool pinned = false;
};

inline Target fresh(const char* op, const TensorOptions& options, ScalarType fallback = get_default_dtype()) {
  return {{op, resolve(op, options.device())},
          options.dtype_opt().value_or(fallback),
          {},
          options.memory_format_opt().value_or(MemoryFormat::Contiguous),
          options.pinned_memory()};
}

/// Whatever is left open comes from `self`.
inline Target fresh_like(const char* op, const Tensor& self, const TensorOptions& options,
                         std::optional<MemoryFormat> format) {
  const TensorImpl& model = description_of(op, self);
  Target target =
      fresh(op, dtype(model.dtype).device(model.device()).memory_format(MemoryFormat::Preserve).merge_in(options));
  target.format = format.value_or(target.format);
  return target;
}

inline Target existing(const char* op, const Tensor& out) {
  const TensorImpl& tensor = impl_of(op, out);
  return {{op, tensor.device()}, tensor.dtype, into(out), MemoryFormat::Contiguous};
}

}  // namespace tensor
