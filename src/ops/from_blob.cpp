#include "src/core/backend.h"
#include "src/core/capture.h"
#include "src/core/tensor_impl.h"

namespace tensor {
namespace {

struct Loan {
  void* data;
  Deleter deleter;
  /// The Storage, and the graphs that use it.
  std::atomic<int> holders = 1;
};

void end_loan(void* owner) noexcept {
  if (--static_cast<Loan*>(owner)->holders > 0) return;
  const std::unique_ptr<Loan> loan(static_cast<Loan*>(owner));
  loan->deleter(loan->data);
}

void share_with_capture(void* owner) {
  Capture* capture = Capture::active();
  if (capture == nullptr) return;
  auto* loan = static_cast<Loan*>(owner);
  ++loan->holders;
  capture->keep(loan, Memory(loan->data, loan, end_loan));
}

}  // namespace

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, Deleter deleter, const TensorOptions& options) {
  const Site site{"from_blob", resolve("from_blob", options.device_opt().value_or(kCPU))};
  const ScalarType dtype = options.dtype();
  const int64_t bytes = checked_extent(site.op, sizes, strides, 0, dtype);
  if (bytes > 0) {
    if (data == nullptr) fail(site.op, "the address for sizes ", sizes, " is null");
    if (reinterpret_cast<uintptr_t>(data) % elementSize(dtype) != 0) {
      fail(site.op, "the address ", data, " is not aligned for ", dtype);
    }
    backend(site).check_address(site, data);
  }
  const StorageHandle storage(new StorageImpl(Memory(data, nullptr, nullptr), bytes, site.device, /*owned=*/false));
  Tensor result = make_tensor(storage, dtype, 0, sizes, strides);
  // Last, so that no failure above calls the deleter.
  if (deleter)
    storage->memory = Memory(data, new Loan{data, std::move(deleter)}, end_loan,
                             site.device.is_cuda() ? share_with_capture : nullptr);
  return result;
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options) {
  return from_blob(data, sizes, strides, Deleter(), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, Deleter deleter, const TensorOptions& options) {
  const MemoryFormat format = options.memory_format_opt().value_or(MemoryFormat::Contiguous);
  return from_blob(data, sizes, dense_strides("from_blob", sizes, format), std::move(deleter), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options) {
  return from_blob(data, sizes, Deleter(), options);
}

}  // namespace tensor
