#pragma once

#include <map>
#include <string>

#include "tensor/tensor_base.h"

// Loading widens uint16 and uint32 to int32 and int64. Saving writes the elements in logical order, and replaces the
// file whole or not at all. docs/exchange.md has the limits.
namespace tensor {

using NamedTensors = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

/// Reads a NumPy .npy file of any version, byte order and element order.
TENSOR_API Tensor load_npy(const std::string& path, Device device = kCPU);
/// NumPy has no bfloat16.
TENSOR_API void save_npy(const std::string& path, const Tensor& self);

/// Reads the arrays of a NumPy .npz file, compressed or not.
TENSOR_API NamedTensors load_npz(const std::string& path, Device device = kCPU);
/// As NumPy's `savez`, or with `compress` its `savez_compressed`.
TENSOR_API void save_npz(const std::string& path, const NamedTensors& tensors, bool compress = false);

/// Reads the tensors of a .safetensors file.
TENSOR_API NamedTensors load_safetensors(const std::string& path, Device device = kCPU);
/// Reads only the strings that its writer stored beside them.
TENSOR_API Metadata load_safetensors_metadata(const std::string& path);
/// Writes the tensors, with those strings beside them.
TENSOR_API void save_safetensors(const std::string& path, const NamedTensors& tensors, const Metadata& metadata = {});

}  // namespace tensor
