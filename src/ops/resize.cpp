// Operations that change which memory a tensor refers to.

#include "src/ops/resize.h"

#include "src/ops/output.h"

namespace tensor {
namespace {

void grow(const char* op, StorageImpl& storage, int64_t bytes) {
  check_room(op, storage, bytes);
  const Site site{op, storage.device};
  Memory larger = allocate_memory(op, bytes, storage.device, storage.pinned);
  if (storage.bytes > 0) {
    backend(site).copy_bytes(site, larger.data(), storage.memory.data(), storage.bytes);
  }
  storage.memory = std::move(larger);
  storage.bytes = bytes;
}

const Tensor& resize_to(const char* op, const Tensor& self, IntArrayRef sizes, IntArrayRef strides) {
  TensorImpl& tensor = impl_of(op, self);
  relayout(op, tensor, tensor.storage, tensor.offset, sizes, strides);
  return self;
}

}  // namespace

void check_room(const char* op, const StorageImpl& storage, int64_t bytes) {
  if (bytes <= storage.bytes || (storage.resizable && storage.exports == 0)) return;
  fail(op, "needs ", bytes, " bytes, but the ", storage.bytes, " bytes given to ",
       storage.resizable ? "to_dlpack" : "from_blob or from_dlpack", " cannot grow");
}

void relayout(const char* op, TensorImpl& tensor, const StorageHandle& storage, int64_t offset, IntArrayRef sizes,
              IntArrayRef strides) {
  const int64_t bytes = checked_extent(op, sizes, strides, offset, tensor.dtype);
  if (bytes > storage->bytes) grow(op, *storage.get(), bytes);
  // The arguments may be any part of the tensor's own layout.
  tensor.layout.assign(Dims(sizes), Dims(strides));
  tensor.storage = storage;
  tensor.offset = offset;
}

Tensor& set_(Tensor& self, const Storage& source, int64_t storage_offset, IntArrayRef sizes, IntArrayRef strides) {
  TensorImpl& tensor = impl_of("set_", self);
  const StorageHandle& storage = impl_of("set_", source);
  check_device({"set_", storage->device}, tensor);
  if (reinterpret_cast<uintptr_t>(storage->memory.address()) % elementSize(tensor.dtype) != 0) {
    fail("set_", "the Storage is not aligned for ", tensor.dtype);
  }
  relayout("set_", tensor, storage, storage_offset, sizes,
           strides.empty() ? dense_strides("set_", sizes) : Dims(strides));
  return self;
}

Tensor& set_(Tensor& self, const Tensor& source) {
  TensorImpl& tensor = impl_of("set_", self);
  const TensorImpl& model = impl_of("set_", source);
  check_device({"set_", tensor.device()}, model);
  check_same_dtype("set_", tensor.dtype, model.dtype);
  relayout("set_", tensor, model.storage, model.offset, model.sizes(), model.strides());
  return self;
}

const Tensor& resize_(const Tensor& self, IntArrayRef sizes, std::optional<MemoryFormat> format) {
  if (!format && impl_of("resize_", self).sizes() == sizes) return self;
  return resize_to("resize_", self, sizes, dense_strides("resize_", sizes, format.value_or(MemoryFormat::Contiguous)));
}

const Tensor& resize_as_(const Tensor& self, const Tensor& other, std::optional<MemoryFormat> format) {
  const TensorImpl& model = impl_of("resize_as_", other);
  if (!format) return resize_(self, model.sizes());
  return resize_to("resize_as_", self, model.sizes(), strides_like("resize_as_", model, *format));
}

}  // namespace tensor
