#include <algorithm>
#include <array>
#include <bit>

#include "src/core/backend.h"
#include "src/io/npy_header.h"
#include "tensor/tensor.h"

namespace tensor {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read and written as little-endian memory");

struct NpyType {
  std::string_view code;
  ScalarType stored;
  /// Wider than `stored` for the unsigned types that tensors lack.
  ScalarType loaded;
};

constexpr std::array<NpyType, 12> kTypes = {{
    {"b1", kBool, kBool},
    {"?", kBool, kBool},
    {"u1", kByte, kByte},
    {"i1", kChar, kChar},
    {"i2", kShort, kShort},
    {"i4", kInt, kInt},
    {"i8", kLong, kLong},
    {"f2", kHalf, kHalf},
    {"f4", kFloat, kFloat},
    {"f8", kDouble, kDouble},
    {"u2", kShort, kInt},
    {"u4", kInt, kLong},
}};

const NpyType& find_type(const File& file, std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* type = std::ranges::find(kTypes, code, &NpyType::code);
  if (type == kTypes.end()) file.refuse("the dtype '", descr, "' is not supported");
  return *type;
}

int64_t data_bytes(const File& file, IntArrayRef shape, ScalarType dtype) {
  try {
    return checked_extent("its shape is impossible", shape, dense_strides("its shape is impossible", shape), 0, dtype);
  } catch (const Error& error) {
    file.refuse(error.what());
  }
}

void swap_bytes(const Tensor& dense) {
  auto* const bytes = static_cast<char*>(dense.data_ptr());
  const size_t width = dense.itemsize();
  for (size_t at = 0, end = dense.nbytes(); at < end; at += width) std::reverse(bytes + at, bytes + at + width);
}

}  // namespace

Tensor load_npy(const std::string& path, Device device) {
  device = resolve("load_npy", device);
  InputFile file("load_npy", path);
  const io::NpyHeader header = io::read_npy_header(file);
  const NpyType& type = find_type(file, header.descr);
  const int64_t bytes = data_bytes(file, header.shape, type.stored);
  file.require(bytes, "the data");

  Dims strides = dense_strides("load_npy", header.shape);
  if (header.fortran_order) {
    Dims order;
    while (order.size() < strides.size()) order.push_back(std::ssize(order));
    strides = dense_strides_in_order(header.shape, order);
  }
  const Tensor stored = empty_strided(header.shape, strides, dtype(type.stored).device(kCPU));
  file.read(stored.data_ptr(), bytes, "the data");
  if (header.descr.starts_with('>')) swap_bytes(stored);

  Tensor result = stored.to(device, type.loaded);
  if (type.loaded != type.stored) result &= (int64_t{1} << 8 * elementSize(type.stored)) - 1;
  return result.contiguous();
}

void save_npy(const std::string& path, const Tensor& self) {
  if (!self.defined()) fail("save_npy", "a tensor is undefined");
  const auto* type = std::ranges::find(kTypes, self.dtype(), &NpyType::stored);
  if (type == kTypes.end()) fail("save_npy", "NumPy has no ", self.dtype(), "; convert to float32 first");
  // NumPy expects a true byte to be 1.
  const Tensor dense = (self.dtype() == kBool ? self.ne(false) : self).contiguous().cpu();

  ReplacingFile file("save_npy", path);
  file.write(
      io::format_npy_header({join({dense.itemsize() == 1 ? "|" : "<", type->code}), false, dense.sizes().vec()}));
  file.write({static_cast<const char*>(dense.data_ptr()), dense.nbytes()});
  file.commit();
}

}  // namespace tensor
