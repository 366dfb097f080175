#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "tensor/tensor_base.h"

namespace tensor {

/// How tensors become text.
struct PrintOptions {
  int precision = 4;         ///< Digits after the decimal point.
  int64_t threshold = 1000;  ///< A tensor with more elements is abridged.
  int64_t edge_items = 3;    ///< Positions shown at each end of an abridged dimension.
  int line_width = 80;       ///< Rows wrap before this column.
};

/// The options that `<<` and `to_string` use.
TENSOR_API PrintOptions get_print_options();
/// Sets them for every thread.
TENSOR_API void set_print_options(const PrintOptions& options);

/// The values, dtype and device as text. Only the elements shown leave the GPU.
TENSOR_API std::string to_string(const Tensor& self, const PrintOptions& options = get_print_options());
/// Prints `to_string(self)`.
TENSOR_API std::ostream& operator<<(std::ostream& stream, const Tensor& self);

}  // namespace tensor
