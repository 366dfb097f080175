#pragma once

#include "src/core/dims.h"
#include "tensor/tensor.h"

namespace tensor {

/// What a tensor's text is made from. Its elements may be copied elsewhere before `text` reads them.
struct TensorText {
  /// Gathers the elements to show, on their own device.
  TensorText(const Tensor& self, const PrintOptions& chosen);

  std::string text() const;

  Tensor shown;
  Dims sizes;
  Device device;
  bool abridged;
  PrintOptions options;
};

}  // namespace tensor
