#pragma once

// Tensors on their way to and from libtorch.

#include <ATen/ATen.h>

#include <algorithm>
#include <array>

#undef CHECK  // libtorch's logging has one, and so has Catch2.

#include <tensor/tensor.h>

namespace tensor::test {

inline constexpr std::array kPeerDtypes = {at::kBool, at::kByte, at::kChar,     at::kShort, at::kInt,
                                           at::kLong, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};

/// The same view of a copy of the storage, on the CPU.
inline at::Tensor to_peer(const Tensor& tensor) {
  const Tensor host = empty({0}, tensor.options()).set_(tensor.storage()).cpu();
  const at::ScalarType dtype = kPeerDtypes.at(static_cast<size_t>(tensor.dtype()));
  // libtorch takes a true byte to be 1.
  const Tensor storage = tensor.dtype() == kBool ? host != 0 : host;
  return at::from_blob(storage.data_ptr(), {storage.numel()}, dtype)
      .clone()
      .as_strided(tensor.sizes().vec(), tensor.strides().vec(), tensor.storage_offset());
}

/// Shares the memory, and keeps it alive.
inline Tensor from_peer(const at::Tensor& tensor) {
  const auto dtype =
      static_cast<ScalarType>(std::ranges::find(kPeerDtypes, tensor.scalar_type()) - kPeerDtypes.begin());
  return from_blob(tensor.data_ptr(), tensor.sizes().vec(), tensor.strides().vec(), [tensor](void*) {}, dtype);
}

}  // namespace tensor::test
