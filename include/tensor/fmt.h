#pragma once

// Opt-in, as it needs the fmt library: lets `fmt::format("{}", t)` take a tensor, and `{:.2}` set the precision.

#include <fmt/format.h>

#include <algorithm>

#include "tensor/tensor.h"

template <>
struct fmt::formatter<tensor::Tensor> {
  constexpr auto parse(format_parse_context& context) {
    const auto* next = context.begin();
    if (next == context.end() || *next != '.') return next;
    precision_ = 0;
    for (++next; next != context.end() && *next >= '0' && *next <= '9' && precision_ < 100; ++next) {
      precision_ = precision_ * 10 + (*next - '0');
    }
    return next;
  }

  auto format(const tensor::Tensor& value, format_context& context) const {
    tensor::PrintOptions options = tensor::get_print_options();
    if (precision_ >= 0) options.precision = precision_;
    const std::string text = tensor::to_string(value, options);
    return std::copy(text.begin(), text.end(), context.out());
  }

 private:
  int precision_ = -1;
};
