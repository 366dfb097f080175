#pragma once

#include <string>

#include "tensor/tensor_base.h"

namespace tensor {

/// Reads a NumPy .npy file of any version, byte order and element order. uint16 and uint32 widen to int32 and int64.
TENSOR_API Tensor load_npy(const std::string& path, Device device = kCPU);

/// Writes the elements in logical order. The file is replaced whole or not at all. NumPy has no bfloat16.
TENSOR_API void save_npy(const std::string& path, const Tensor& self);

}  // namespace tensor
