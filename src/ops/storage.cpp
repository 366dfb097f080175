// A Storage's operations are those of the vector that covers it.

#include "src/ops/copy.h"

namespace tensor {
namespace {

Tensor as_vector(const char* op, const Storage& storage) {
  const StorageHandle& memory = impl_of(op, storage);
  return make_tensor(memory, storage.dtype(), 0, {storage.size()}, {1});
}

}  // namespace

Storage::Storage(int64_t size, const TensorOptions& options)
    : Storage(allocate("Storage", {size}, {1}, options.dtype(), resolve("Storage", options.device()),
                       options.pinned_memory())
                  .storage()) {}

const Storage& Storage::fill_(const Scalar& value) const {
  as_vector("Storage::fill_", *this).fill_(value);
  return *this;
}

const Storage& Storage::copy_(const Storage& source) const {
  constexpr const char* kOp = "Storage::copy_";
  const Tensor to = as_vector(kOp, *this);
  const Tensor from = as_vector(kOp, source);
  if (to.numel() != from.numel()) fail(kOp, "cannot copy ", from.numel(), " elements to ", to.numel());
  copy_tensor(kOp, to, from);
  return *this;
}

Storage Storage::clone(const TensorOptions& options) const {
  check_not_tracing("Storage::clone");
  return as_vector("Storage::clone", *this).to(options, /*non_blocking=*/false, /*copy=*/true).storage();
}

}  // namespace tensor
