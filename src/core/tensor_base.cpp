#include "src/core/capture.h"
#include "src/core/tensor_impl.h"

namespace tensor {
namespace {

/// A graph that is being captured has to keep the memory of the caller's kernels too. In a fused function, a write
/// through the address would overtake the steps that have yet to read it.
char* address_for_caller(const char* op, const Memory& memory) {
  check_not_tracing(op);
  return Capture::active() != nullptr ? memory.data() : memory.address();
}

int64_t existing_dim(const char* op, const TensorImpl& tensor, int64_t dim) {
  if (tensor.rank() == 0) fail<IndexError>(op, "a 0-dimensional tensor has no dimension ", dim);
  return wrap_dim(op, dim, tensor.rank());
}

}  // namespace

IntArrayRef TensorBase::sizes() const { return description_of("sizes", *this).sizes(); }
IntArrayRef TensorBase::strides() const { return description_of("strides", *this).strides(); }
int64_t TensorBase::size(int64_t dim) const {
  return sizes()[existing_dim("size", description_of("size", *this), dim)];
}
int64_t TensorBase::stride(int64_t dim) const {
  return strides()[existing_dim("stride", description_of("stride", *this), dim)];
}
int64_t TensorBase::storage_offset() const { return description_of("storage_offset", *this).offset; }
int64_t TensorBase::dim() const { return description_of("dim", *this).rank(); }
int64_t TensorBase::numel() const { return description_of("numel", *this).numel(); }
ScalarType TensorBase::scalar_type() const { return description_of("dtype", *this).dtype; }
Device TensorBase::device() const { return description_of("device", *this).device(); }
void* TensorBase::data_ptr() const {
  const TensorImpl& self = impl_of("data_ptr", *this);
  return self.first_element(address_for_caller("data_ptr", self.storage->memory));
}
bool TensorBase::is_pinned() const { return description_of("is_pinned", *this).storage->pinned; }

Storage TensorBase::storage() const {
  const TensorImpl& self = impl_of("storage", *this);
  return detail::Access::wrap(self.storage, self.dtype);
}

bool TensorBase::is_contiguous(MemoryFormat format) const {
  const TensorImpl& self = description_of("is_contiguous", *this);
  if (format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve) return self.layout.contiguous();
  return self.rank() == (format == MemoryFormat::ChannelsLast ? 4 : 5) &&
         same_strides(self.sizes(), self.strides(), dense_strides("is_contiguous", self.sizes(), format));
}

bool TensorBase::is_non_overlapping_and_dense() const {
  return is_dense(description_of("is_non_overlapping_and_dense", *this));
}

MemoryFormat TensorBase::suggest_memory_format() const {
  constexpr const char* kOp = "suggest_memory_format";
  const TensorImpl& self = description_of(kOp, *this);
  if (self.layout.contiguous() || (self.rank() != 4 && self.rank() != 5)) return MemoryFormat::Contiguous;
  const MemoryFormat last = self.rank() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  return same_strides(self.sizes(), strides_like(kOp, self), dense_strides(kOp, self.sizes(), last))
             ? last
             : MemoryFormat::Contiguous;
}

size_t TensorBase::use_count() const { return defined() ? impl_->references.load(std::memory_order_relaxed) : 0; }

bool TensorBase::is_set_to(const TensorBase& other) const {
  const TensorImpl& a = impl_of("is_set_to", *this);
  const TensorImpl& b = impl_of("is_set_to", other);
  return a.storage.get() == b.storage.get() && a.offset == b.offset && a.sizes() == b.sizes() &&
         a.strides() == b.strides();
}

void* TensorBase::typed_data(ScalarType expected) const {
  if (scalar_type() != expected) fail("data_ptr", "the tensor holds ", scalar_type(), ", not ", expected);
  return data_ptr();
}

void TensorBase::check_accessible(size_t rank) const {
  check_not_tracing("accessor");
  if (sizes().size() != rank) fail("accessor", "a tensor of sizes ", sizes(), " does not have rank ", rank);
  if (!is_cpu()) fail("accessor", "the host cannot read a tensor on ", device(), "; call cpu() first");
}

size_t Storage::nbytes() const { return static_cast<size_t>(impl_of("nbytes", *this)->bytes); }
Device Storage::device() const { return impl_of("device", *this)->device; }
void* Storage::mutable_data() const { return address_for_caller("data", impl_of("data", *this)->memory); }
bool Storage::resizable() const { return impl_of("resizable", *this)->resizable; }
size_t Storage::use_count() const { return *this ? impl_->references.load(std::memory_order_relaxed) : 0; }

}  // namespace tensor
