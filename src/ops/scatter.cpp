#include "src/core/scalar.h"
#include "src/ops/map.h"
#include "src/ops/picks.h"
#include "src/ops/update.h"

namespace tensor {
namespace {

using math::Combine;
using Shape = Picks::Shape;

Tensor finish(Update& update, const Picks& picks, const ScatterValues& values) {
  picks.scatter(update.open(), values);
  return update.close();
}

Tensor update_slices(const char* op, Destination destination, const Tensor& self, int64_t dim, const Tensor& index,
                     const Tensor& source, Combine combine, const Scalar& alpha) {
  Update update(op, destination, self);
  if (combine == Combine::kSum) check_factor(op, alpha, self.dtype());
  const ScatterValues values{update.read_values(source), {}, combine, alpha};
  const Picks picks(update.site(), update.self(), dim, update.read(index), Shape::kSlices);
  if ((source.dim() == 0 ? IntArrayRef({1}) : source.sizes()) != picks.sizes()) {
    fail(op, "the source has sizes ", source.sizes(), ", but the index selects ", picks.sizes());
  }
  return finish(update, picks, values);
}

ScatterValues number_for(const Update& update, const char* op, const Scalar& number) {
  check_fits(op, number, update.self().dtype);
  return {{}, number};
}

Tensor index_fill_to(Destination destination, const Tensor& self, int64_t dim, const Tensor& index,
                     const Operand& value) {
  constexpr const char* kOp = "index_fill";
  Update update(kOp, destination, self, MemoryFormat::Preserve);
  const Picks picks(update.site(), update.self(), dim, update.read(index), Shape::kSlices, Picks::Negatives::kFromEnd);
  if (value.is_number()) return finish(update, picks, number_for(update, kOp, value.number()));
  if (!value.is_tensor()) fail(kOp, "the value is absent");
  const TensorImpl& given = impl_of(kOp, value.tensor());
  if (given.rank() != 0) fail(kOp, "the value must be 0-dimensional, but has sizes ", given.sizes());
  if (given.device().is_cpu()) return finish(update, picks, {{}, load_scalar(given.data(), given.dtype)});
  return finish(update, picks, {update.read(value.tensor().to(self.options()))});
}

/// The checked operands of a scatter of elements.
struct ElementScatter {
  ElementScatter(const char* op, Destination destination, const Tensor& self, int64_t dim, const Tensor& index,
                 const Operand& source)
      : update(op, destination, self),
        values(values_of(op, source)),
        picks(update.site(), update.self(), dim, update.read(index), Shape::kElements) {
    if (!source.is_tensor() || index.numel() == 0) return;
    const TensorImpl& given = impl_of(op, source.tensor());
    if (!fits_within(impl_of(op, index), given))
      fail(op, "a source of sizes ", given.sizes(), " does not cover an index of sizes ", index.sizes());
  }

  Tensor run(Combine combine) {
    values.combine = combine;
    return finish(update, picks, values);
  }

  ScatterValues values_of(const char* op, const Operand& source) {
    if (source.is_tensor()) return {update.read_values(source.tensor())};
    if (!source.is_number()) fail(op, "the source is absent");
    return number_for(update, op, source.number());
  }

  Update update;
  ScatterValues values;
  Picks picks;
};

Tensor scatter_to(Destination destination, const Tensor& self, int64_t dim, const Tensor& index, const Operand& source,
                  std::optional<std::string_view> reduce) {
  if (reduce && reduce != "add" && reduce != "multiply")
    fail("scatter", "reduce must be \"add\" or \"multiply\", not \"", *reduce, "\"");
  return ElementScatter("scatter", destination, self, dim, index, source)
      .run(!reduce           ? Combine::kAssign
           : reduce == "add" ? Combine::kSum
                             : Combine::kProduct);
}

Tensor scatter_add_to(Destination destination, const Tensor& self, int64_t dim, const Tensor& index,
                      const Tensor& source) {
  return ElementScatter("scatter_add", destination, self, dim, index, source).run(Combine::kSum);
}

constexpr const char* kReduce = "scatter_reduce";

/// Sums in 64 bits, so that only the quotient is rounded.
Tensor wide_mean(const Picks& picks, const Tensor& self, const Tensor& source, bool include_self) {
  const ScalarType wide = self.is_floating_point() ? kDouble : kLong;
  const Tensor sums = self.to(wide, /*non_blocking=*/false, /*copy=*/true);
  const Tensor counts = full_like(self, include_self ? 1 : 0, kLong);
  if (!include_self) picks.scatter(impl_of(kReduce, sums).view(), {{}, 0});
  picks.scatter(impl_of(kReduce, sums).view(), {source.to(wide), {}, Combine::kSum});
  picks.scatter(impl_of(kReduce, counts).view(), {{}, 1, Combine::kSum});
  counts.clamp_min_(1);
  return wide == kDouble ? sums.div_(counts) : sums.floor_divide_(counts);
}

Scalar identity_of(Combine combine, ScalarType dtype) {
  if (combine == Combine::kSum || combine == Combine::kProduct) return combine == Combine::kSum ? 0 : 1;
  Scalar end;
  math::dispatch(dtype, [&]<class Stored>() {
    using T = math::Compute<Stored>;
    end = combine == Combine::kMin ? math::kEnd<math::End::kGreatest, T> : math::kEnd<math::End::kLeast, T>;
  });
  return end;
}

Combine combine_named(std::string_view name) {
  if (name == "sum" || name == "mean") return Combine::kSum;
  if (name == "prod") return Combine::kProduct;
  if (name == "amin" || name == "min") return Combine::kMin;
  if (name == "amax" || name == "max") return Combine::kMax;
  fail(kReduce, "reduce must be sum, prod, mean, amax or amin, not \"", name, "\"");
}

Tensor scatter_reduce_to(Destination destination, const Tensor& self, int64_t dim, const Tensor& index,
                         const Tensor& source, std::string_view reduce, bool include_self) {
  ElementScatter scatter(kReduce, destination, self, dim, index, source);
  scatter.values.combine = combine_named(reduce);
  if (reduce == "mean") {
    if (self.dtype() == kBool) fail(kReduce, "bool has no mean");
    const Tensor mean = wide_mean(scatter.picks, self, source, include_self);
    return deliver(kReduce, destination, mean.to(self.dtype(), false, false, MemoryFormat::Contiguous));
  }
  const View table = scatter.update.open();
  try {
    if (!include_self) scatter.picks.scatter(table, {{}, identity_of(scatter.values.combine, table.dtype)});
  } catch (const IndexError&) {  // NOLINT(bugprone-empty-catch): the next step repeats it, once the good slots have
                                 // their values.
  }
  scatter.picks.scatter(table, scatter.values);
  return scatter.update.close();
}

}  // namespace

Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return update_slices("index_copy", {}, self, dim, index, source, Combine::kAssign, 1);
}
Tensor& index_copy_(Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return written(self, update_slices("index_copy", in_place(self), self, dim, index, source, Combine::kAssign, 1));
}
Tensor& index_copy_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return written(out, update_slices("index_copy", into(out), self, dim, index, source, Combine::kAssign, 1));
}

Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha) {
  return update_slices("index_add", {}, self, dim, index, source, Combine::kSum, alpha);
}
Tensor& index_add_(Tensor& self, int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha) {
  return written(self, update_slices("index_add", in_place(self), self, dim, index, source, Combine::kSum, alpha));
}
Tensor& index_add_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                      const Scalar& alpha) {
  return written(out, update_slices("index_add", into(out), self, dim, index, source, Combine::kSum, alpha));
}

Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Operand& value) {
  return index_fill_to({}, self, dim, index, value);
}
Tensor& index_fill_(Tensor& self, int64_t dim, const Tensor& index, const Operand& value) {
  return written(self, index_fill_to(in_place(self), self, dim, index, value));
}
Tensor& index_fill_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Operand& value) {
  return written(out, index_fill_to(into(out), self, dim, index, value));
}

Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Operand& source,
               std::optional<std::string_view> reduce) {
  return scatter_to({}, self, dim, index, source, reduce);
}
Tensor& scatter_(Tensor& self, int64_t dim, const Tensor& index, const Operand& source,
                 std::optional<std::string_view> reduce) {
  return written(self, scatter_to(in_place(self), self, dim, index, source, reduce));
}
Tensor& scatter_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Operand& source,
                    std::optional<std::string_view> reduce) {
  return written(out, scatter_to(into(out), self, dim, index, source, reduce));
}

Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return scatter_add_to({}, self, dim, index, source);
}
Tensor& scatter_add_(Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return written(self, scatter_add_to(in_place(self), self, dim, index, source));
}
Tensor& scatter_add_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source) {
  return written(out, scatter_add_to(into(out), self, dim, index, source));
}

Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self) {
  return scatter_reduce_to({}, self, dim, index, source, reduce, include_self);
}
Tensor& scatter_reduce_(Tensor& self, int64_t dim, const Tensor& index, const Tensor& source, std::string_view reduce,
                        bool include_self) {
  return written(self, scatter_reduce_to(in_place(self), self, dim, index, source, reduce, include_self));
}
Tensor& scatter_reduce_out(Tensor& out, const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                           std::string_view reduce, bool include_self) {
  return written(out, scatter_reduce_to(into(out), self, dim, index, source, reduce, include_self));
}

}  // namespace tensor
