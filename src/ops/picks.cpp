#include "src/ops/picks.h"

#include "src/core/scalar.h"

namespace tensor {
namespace {

std::atomic<bool> deterministic = false;

}  // namespace

void set_deterministic(bool enabled) { deterministic.store(enabled, std::memory_order_relaxed); }
bool is_deterministic() { return deterministic.load(std::memory_order_relaxed); }

bool fits_within(const TensorImpl& index, const TensorImpl& tensor, std::optional<int64_t> apart_from) {
  if (std::max<int64_t>(index.rank(), 1) != std::max<int64_t>(tensor.rank(), 1)) return false;
  for (int64_t dim = 0; dim < index.rank(); ++dim) {
    if (dim != apart_from && index.sizes()[dim] > size_along(tensor, dim)) return false;
  }
  return true;
}

void check_has_slots(const char* op, const TensorImpl& table, int64_t dim) {
  if (size_along(table, dim) == 0)
    fail<IndexError>(op, "no index is in range for dimension ", dim, " of ", table.sizes());
}

void admit_index(Site& site, const TensorImpl& index) {
  if (index.dtype != kLong && index.dtype != kInt) fail(site.op, "indices must be int64 or int32, not ", index.dtype);
  admit_input(site, index);
}

Picks::Picks(const Site& site, const TensorImpl& table, int64_t dim, Tensor index, Shape shape, Negatives negatives)
    : site_(site), dim_(wrap_dim(site.op, dim, table.rank())), index_(std::move(index)), negatives_(negatives) {
  const TensorImpl& entries = impl_of(site.op, index_);
  entries.numel() == 0 && shape == Shape::kElements ? admit_input(site_, entries) : admit_index(site_, entries);
  if (shape == Shape::kElements) {
    if (entries.numel() > 0 && !fits_within(entries, table, dim_)) {
      fail(site.op, "an index of sizes ", entries.sizes(), " does not fit a tensor of sizes ", table.sizes(),
           " apart from dimension ", dim_);
    }
    sizes_ = entries.sizes();
    index_strides_ = entries.strides();
  } else {
    if (entries.rank() > 1) fail<IndexError>(site.op, "the index must be a vector, but has sizes ", entries.sizes());
    sizes_ = table.rank() == 0 ? IntArrayRef({1}) : table.sizes();
    sizes_[dim_] = entries.numel();
    index_strides_ = Dims(sizes_.size(), 0);
    if (entries.rank() == 1) index_strides_[dim_] = entries.strides()[0];
  }
  if (entries.numel() > 0) check_has_slots(site.op, table, dim_);
}

bool Picks::plan(IndexCall& call, const View& values, const View& table) const {
  if (std::ranges::find(sizes_, 0) != sizes_.end()) return false;
  const TensorImpl& index = impl_of(site_.op, index_);
  Dims line_sizes = sizes_.empty() ? Dims{1} : sizes_;
  const Dims still(line_sizes.size(), 0);
  const auto lined_up = [&](char* data, ScalarType dtype, IntArrayRef strides) {
    return View{data, dtype, line_sizes, strides.empty() ? IntArrayRef(still) : strides};
  };
  const View operands[] = {lined_up(values.data, table.dtype, values.strides),
                           lined_up(table.data, table.dtype, table.strides),
                           lined_up(index.data(), index.dtype, index_strides_)};
  call.picks = {std::exchange(line_sizes[dim_], 1), {}};
  for (int operand = 0; operand < std::ssize(operands); ++operand) {
    call.picks.strides[operand] = operands[operand].strides[dim_] * operands[operand].element_bytes();
  }
  call.axis = {table.sizes.empty() ? 1 : table.sizes[dim_], std::exchange(call.picks.strides[IndexCall::kTable], 0),
               negatives_ == Negatives::kFromEnd};
  // Strides that are never taken may be anything.
  if (call.picks.size == 1) call.picks = {1, {}};
  if (call.axis.size == 1) call.axis.stride = table.element_bytes();
  call.lines = plan_loop(line_sizes, operands);
  return true;
}

void Picks::gather(const View& values, const View& table) const {
  if (IndexCall call; plan(call, values, table)) backend(site_).gather(site_, call);
}

void Picks::scatter(const View& table, const ScatterValues& values, bool has_holes) const {
  ScatterCall call;
  if (!plan(call, values.tensor.defined() ? impl_of(site_.op, values.tensor).view() : View{}, table)) return;
  call.combine = values.combine;
  call.number = stored_number(values.number, table.dtype);
  call.factor = stored_number(values.factor, isFloatingType(table.dtype) ? kDouble : kLong);
  call.deterministic = is_deterministic();
  call.has_holes = has_holes;
  backend(site_).scatter(site_, call);
}

}  // namespace tensor
