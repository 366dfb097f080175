#pragma once

// Files put together byte by byte, from the formats' specifications.

#include <cstdint>
#include <string>
#include <vector>

#include "tensor/device.h"
#include "tests/support/folder.h"

namespace tensor::test {

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& bytes);

/// What `load` makes of a file with this name and these bytes.
template <class Load>
auto load_as(const char* name, const Load& load, const std::string& bytes, Device device = kCPU) {
  const Folder folder;
  write_file(folder / name, bytes);
  return load(folder / name, device);
}

/// `value` in `width` bytes, the least first.
std::string little_endian(uint64_t value, int width);

std::string npy_dictionary(const std::string& descr, const std::string& shape);
std::string npy(const std::string& header, const std::string& data, char version = 1);
std::string safetensors(const std::string& header, const std::string& data);

struct ZipEntry {
  std::string name;
  std::string data;
  /// 8 wraps the data in one uncompressed block of deflate.
  int method = 0;
  /// Instead of the true one, if not negative.
  int64_t claimed_size = -1;
  int flags = 0;
};

/// With `wide`, every size and offset is in ZIP64's fields.
std::string zip(const std::vector<ZipEntry>& entries, bool wide = false);

}  // namespace tensor::test
