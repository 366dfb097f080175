#pragma once

#include "kernels/math/element.h"
#include "src/cuda/kernels.h"

namespace tensor::cuda {

template <class... Parameters>
const void* address_of(void (*kernel)(Parameters...)) {
  return reinterpret_cast<const void*>(kernel);
}

/// `entry.operator()<T>()` for the type at `index`. It is math::with_type_at for the host side of a CUDA file.
template <class First, class... Rest, class Entry>
auto look_up(math::TypeList<First, Rest...> /*types*/, int index, const Entry& entry) {
  if constexpr (sizeof...(Rest) > 0) {
    if (index > 0) return look_up(math::TypeList<Rest...>(), index - 1, entry);
  }
  return entry.template operator()<First>();
}

template <class Entry>
auto look_up(ScalarType dtype, const Entry& entry) {
  return look_up(math::StoredTypes(), static_cast<int>(dtype), entry);
}

}  // namespace tensor::cuda
