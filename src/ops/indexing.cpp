// The second half of indexing: any number of index tensors and masks become one vector that picks slices.

#include <numeric>

#include "src/core/scalar.h"
#include "src/ops/copy.h"
#include "src/ops/mask.h"
#include "src/ops/picks.h"
#include "src/ops/subscript.h"
#include "src/ops/update.h"

namespace tensor {
namespace {

using Entry = Subscript::Entry;

/// Work that is queued after the copy does not need the host to wait for it. Pinned memory could change meanwhile.
Tensor on_device(const Tensor& tensor, Device device) {
  return tensor.device() == device ? tensor
                                   : (tensor.is_pinned() ? tensor.clone() : tensor).to(device, /*non_blocking=*/true);
}

class Lookup {
 public:
  explicit Lookup(const Subscript& subscript)
      : site_{subscript.op, subscript.view.device()}, view_(impl_of(subscript.op, subscript.view)) {
    for (const Entry& entry : subscript.entries) {
      if (entry.index.dtype() != kBool) {
        add(entry);
        continue;
      }
      int64_t dim = entry.dim;
      for (const Tensor& coordinates : list_nonzero(site_.op, {}, entry.index).unbind(1)) add({dim++, coordinates});
    }
    const bool neighbours = entries_.back().dim - entries_.front().dim + 1 == std::ssize(entries_);
    place_ = neighbours ? entries_.front().dim : 0;
    const Dims kept = without_indexed(view_.sizes());
    sizes_ = IntArrayRef(kept).slice(0, place_);
    sizes_.append(index_sizes_);
    sizes_.append(IntArrayRef(kept).slice(place_));
    check_dense_bytes(site_.op, sizes_, view_.dtype);
  }

  /// The sizes of the result.
  IntArrayRef sizes() const { return sizes_; }
  int64_t place() const { return place_; }

  /// The view with one dimension for all the indexed ones, and a vector that indexes it.
  std::pair<Tensor, Tensor> merge() const {
    const int64_t count = checked_numel(site_.op, index_sizes_);
    for (const Entry& entry : entries_) {
      if (count > 0) check_has_slots(site_.op, view_, entry.dim);
    }
    if (entries_.size() == 1 || count == 0) {
      return {table(view_.sizes()[entries_[0].dim], view_.strides()[entries_[0].dim]),
              entries_[0].index.expand(index_sizes_).reshape({count})};
    }
    // Slots are as far apart as the strides allow, so that the table is dense if the indexed dimensions are.
    int64_t unit = 0;
    for (const Entry& entry : entries_) unit = std::gcd(unit, stride_of(entry));
    unit = std::max<int64_t>(unit, 1);
    int64_t slots = 1;
    for (const Entry& entry : entries_) slots += (view_.sizes()[entry.dim] - 1) * (stride_of(entry) / unit);
    return {table(slots, unit), locate(slots, unit).view({count})};
  }

  /// The merged vector holds -1 for an index that was out of range.
  Picks::Negatives negatives() const {
    return entries_.size() == 1 ? Picks::Negatives::kFromEnd : Picks::Negatives::kRefused;
  }

 private:
  void add(const Entry& entry) {
    index_sizes_ = broadcast_sizes(site_.op, index_sizes_, entry.index.sizes());
    entries_.push_back({entry.dim, on_device(entry.index, site_.device)});
  }

  int64_t stride_of(const Entry& entry) const { return view_.sizes()[entry.dim] > 1 ? view_.strides()[entry.dim] : 0; }

  Dims without_indexed(Dims values) const {
    for (size_t i = entries_.size(); i-- > 0;) values.erase(entries_[i].dim);
    return values;
  }

  Tensor table(int64_t slots, int64_t stride) const {
    Dims sizes = without_indexed(view_.sizes());
    Dims strides = without_indexed(view_.strides());
    sizes.insert(place_, slots);
    strides.insert(place_, stride);
    return make_view(view_, sizes, strides, view_.offset);
  }

  /// Each call after the first carries on from the slots found so far.
  Tensor locate(int64_t slots, int64_t unit) const {
    Tensor found = allocate(site_.op, index_sizes_, slots <= INT32_MAX ? kInt : kLong, site_.device);
    for (size_t next = 0; next < entries_.size();) {
      const View result = impl_of(site_.op, found).view();
      View operands[kMaxOperands] = {result, result};
      LocateCall call{{}, {{slots, 1, /*from_end=*/false}}};
      size_t used = next == 0 ? 1 : 2;
      for (; used < kMaxOperands && next < entries_.size(); ++used, ++next) {
        const Entry& entry = entries_[next];
        operands[used] = impl_of(site_.op, entry.index).view();
        call.axes[used - 1] = {view_.sizes()[entry.dim], stride_of(entry) / unit, /*from_end=*/true};
      }
      call.loop = plan_loop(index_sizes_, {operands, used});
      backend(site_).locate(site_, call);
    }
    return found;
  }

  Site site_;
  const TensorImpl& view_;
  std::vector<Entry> entries_;
  Dims index_sizes_;
  Dims sizes_;
  int64_t place_ = 0;
};

Tensor read(const Subscript& subscript) {
  const Site site{subscript.op, subscript.view.device()};
  if (const Entry* mask = subscript.lone_mask();
      mask != nullptr && mask->index.dim() == subscript.view.dim() && mask->index.device() == site.device) {
    return select_masked(site.op, {}, subscript.view, mask->index);
  }
  const Lookup lookup(subscript);
  const auto [merged, index] = lookup.merge();
  const TensorImpl& table = impl_of(site.op, merged);
  const Picks picks(site, table, lookup.place(), index, Picks::Shape::kSlices, lookup.negatives());

  // The other dimensions keep the order that they have in memory.
  Dims layout = broadcast_strides(table.sizes(), table.strides(), table.rank());
  layout[picks.dim()] = 0;
  const Tensor values =
      allocate(site.op, picks.sizes(), dense_strides_in_order(picks.sizes(), order_by_stride(picks.sizes(), layout)),
               table.dtype, site.device);
  picks.gather(impl_of(site.op, values).view(), table.view());
  return values.view(lookup.sizes());
}

/// As in NumPy, values may have more dimensions than their place, if those have size 1.
Tensor fit_values(const char* op, const Tensor& values, IntArrayRef sizes) {
  Tensor fitted = values;
  while (fitted.dim() > std::ssize(sizes) && fitted.size(0) == 1) fitted = fitted.squeeze(0);
  if (!broadcasts_to(fitted.sizes(), sizes))
    fail(op, "cannot broadcast values of sizes ", values.sizes(), " to ", sizes);
  return fitted;
}

void write_view(const Subscript& subscript, const Operand& values, bool accumulate) {
  const Tensor& view = subscript.view;
  if (values.is_number()) {
    view.fill_(values);
  } else if (const Tensor fitted = fit_values(subscript.op, values.tensor(), view.sizes()); accumulate) {
    view.add_(fitted);
  } else {
    copy_tensor(subscript.op, view, fitted);
  }
}

void fill_through_mask(const Tensor& view, const Entry& mask, const Operand& value) {
  if (value.is_tensor() && value.tensor().dim() > 0)
    return fill_through_mask(view, mask, value.tensor().view(IntArrayRef()));
  Dims sizes = mask.index.sizes();
  sizes.append(Dims(view.dim() - mask.dim - mask.index.dim(), 1));
  view.masked_fill_(on_device(mask.index, view.device()).view(sizes), value);
}

/// A float may overflow to infinity, so that -1e9 masks float16 scores.
Scalar as_element(const char* op, const Scalar& number, ScalarType dtype) {
  if (!isFloatingType(dtype)) check_fits(op, number, dtype);
  const math::Number stored = stored_number(number, dtype);
  return load_scalar(&stored, dtype);
}

/// A number has been through `as_element`.
void write(const Subscript& subscript, const Operand& given, bool accumulate) {
  const char* op = subscript.op;
  const bool one_value = given.is_number() || impl_of(op, given.tensor()).numel() == 1;
  if (subscript.entries.empty()) return write_view(subscript, given, accumulate);
  if (const Entry* mask = subscript.lone_mask(); mask != nullptr && one_value && !accumulate) {
    return fill_through_mask(subscript.view, *mask, given);
  }

  Update update(op, in_place(subscript.view), subscript.view);
  ScatterValues values{{}, given.number(), accumulate ? math::Combine::kSum : math::Combine::kAssign};
  if (given.is_tensor()) {
    const Tensor& tensor = given.tensor();
    values.tensor = update.read_values(tensor.dim() == 0 ? on_device(tensor, subscript.view.device()) : tensor);
  }
  const Lookup lookup(subscript);
  if (given.is_tensor()) values.tensor = fit_values(op, values.tensor, lookup.sizes()).expand(lookup.sizes());
  const auto [merged, index] = lookup.merge();
  const TensorImpl& table = impl_of(op, merged);
  const Picks picks(update.site(), table, lookup.place(), update.read(index), Picks::Shape::kSlices,
                    lookup.negatives());
  if (given.is_tensor()) values.tensor = values.tensor.reshape(picks.sizes());
  picks.scatter(table.view(), values, /*has_holes=*/merged.numel() != subscript.view.numel());
}

}  // namespace

Tensor detail::get_item(const Tensor& self, ArrayRef<indexing::TensorIndex> indices) {
  const Subscript subscript("index", self, indices);
  return subscript.entries.empty() ? subscript.view : read(subscript);
}

Tensor& detail::set_item(Tensor& self, ArrayRef<indexing::TensorIndex> indices, const Operand& values,
                         bool accumulate) {
  check_not_tracing("index_put_");
  const Subscript subscript("index_put_", self, indices);
  write(subscript, values.is_tensor() ? values : as_element(subscript.op, values.number(), self.dtype()), accumulate);
  return self;
}

Tensor index(const Tensor& self, const IndexTensors& indices) {
  const Subscript subscript("index", self, indices);
  return subscript.entries.empty() ? self.clone() : read(subscript);
}

Tensor& index_out(Tensor& out, const Tensor& self, const IndexTensors& indices) {
  return written(out, deliver("index", into(out), index(self, indices)));
}

Tensor& index_put_(Tensor& self, const IndexTensors& indices, const Tensor& values, bool accumulate) {
  check_not_tracing("index_put_");
  write({"index_put_", self, indices}, values, accumulate);
  return self;
}

Tensor index_put(const Tensor& self, const IndexTensors& indices, const Tensor& values, bool accumulate) {
  impl_of("index_put", self);
  Tensor result = self.clone();
  write({"index_put", result, indices}, values, accumulate);
  return result;
}

Tensor& index_put_out(Tensor& out, const Tensor& self, const IndexTensors& indices, const Tensor& values,
                      bool accumulate) {
  return written(out, deliver("index_put", into(out), index_put(self, indices, values, accumulate)));
}

}  // namespace tensor
