#include <cmath>

#include "src/core/elements.h"
#include "src/ops/output.h"

namespace tensor {
namespace {

using math::Wanted;
using Pair = std::tuple<Tensor, Tensor>;

/// Where the caller wants the values and the positions, if at all.
struct Results {
  std::optional<Destination> values = Destination();
  std::optional<Destination> positions = Destination();
};

/// The rows of a tensor along one dimension, and what is taken from each.
class Rows {
 public:
  Rows(const char* op, const Tensor& self, int64_t dim)
      : self_(self),
        input_(impl_of(op, self)),
        site_{op, input_.device()},
        dim_(wrap_dim(op, dim, input_.rank())),
        length_(input_.rank() == 0 ? 1 : input_.sizes()[dim_]) {
    if (input_.numel() > 0) check_sort_length(op, length_);
  }

  int64_t length() const { return length_; }

  Pair sorted(const Results& results, bool descending) const {
    return run(results, input_.sizes(), strides_like(site_.op, input_), {.descending = descending, .count = length_});
  }

  Pair top(const Results& results, int64_t k, bool largest) const {
    if (k < 0 || k > length_) fail(site_.op, "cannot take ", k, " of ", length_, " elements");
    Dims sizes = input_.sizes();
    if (!sizes.empty()) sizes[dim_] = k;
    return run(results, sizes, dense_strides(site_.op, sizes), {.descending = largest, .count = sizes.empty() ? 1 : k});
  }

  Pair one(const Results& results, Wanted wanted, int64_t rank, bool keepdim) const {
    if (length_ == 0) fail<IndexError>(site_.op, "cannot reduce a dimension of size 0 in ", input_.sizes());
    if (rank < 0 || rank >= length_) fail(site_.op, "k must be from 1 to ", length_, ", not ", rank + 1);
    Dims sizes = input_.sizes();
    if (!sizes.empty()) keepdim ? void(sizes[dim_] = 1) : sizes.erase(dim_);
    return run(results, sizes, dense_strides(site_.op, sizes), {.wanted = wanted, .first = rank});
  }

 private:
  struct Request {
    bool descending = false;
    Wanted wanted = Wanted::kRanks;
    int64_t first = 0;
    int64_t count = 1;
  };

  /// One result as a back end writes it: dense, with its dimensions in the order in which the rows are taken. If
  /// the result is not so, it is staged in a tensor of its own.
  class Result {
   public:
    Result(const Rows& rows, const View& view, IntArrayRef order, int64_t count, ScalarType staged_as)
        : site_(rows.site_), data_(view.data), dtype_(view.dtype) {
      Dims strides = view.strides;
      if (std::ssize(strides) < rows.input_.rank()) strides.insert(rows.dim_, 0);
      for (const int64_t dim : order) {
        sizes_.push_back(dim == rows.dim_ ? count : rows.input_.sizes()[dim]);
        strides_.push_back(strides[dim]);
      }
      if (!same_strides(sizes_, strides_, dense_strides(site_.op, sizes_)))
        dense_ = allocate(site_.op, sizes_, staged_as, site_.device);
    }

    char* data() const { return dense_.defined() ? impl_of(site_.op, dense_).data() : data_; }
    ScalarType dtype() const { return dense_.defined() ? dense_.scalar_type() : dtype_; }
    void deliver() const {
      if (dense_.defined()) copy_elements(site_, {data_, dtype_, sizes_, strides_}, impl_of(site_.op, dense_).view());
    }

   private:
    Site site_;
    char* data_;
    ScalarType dtype_;
    Dims sizes_;
    Dims strides_;
    Tensor dense_;
  };

  /// The other dimensions from slowest to fastest in memory, and then that of the rows.
  Dims order() const {
    Dims dims;
    for (int64_t dim = 0; dim < input_.rank(); ++dim) {
      if (dim != dim_) dims.push_back(dim);
    }
    std::ranges::sort(dims, {}, [&](int64_t dim) { return std::pair(-input_.strides()[dim], dim); });
    if (input_.rank() > 0) dims.push_back(dim_);
    return dims;
  }

  /// The rows in that order, as a matrix or a batch of them. It is a copy only if the back end is better off with one.
  Tensor as_matrices(IntArrayRef dims, const SortReach& reach) const {
    const Tensor permuted = self_.permute(dims);
    if (!reach.strided_elements && permuted.stride(-1) > 1) return permuted.contiguous().view({-1, length_});
    const int64_t rows = input_.numel() / length_;
    int64_t groups = 1;
    for (int64_t dim = 0; reach.groups && dim + 2 < permuted.dim(); ++dim) {
      groups *= permuted.size(dim);
      const int64_t sizes[] = {groups, rows / groups, length_};
      const std::optional<Dims> strides = view_strides(permuted.sizes(), permuted.strides(), sizes);
      if (strides && (*strides)[0] != sizes[1] * (*strides)[1]) return permuted.view(sizes);
    }
    return permuted.reshape({rows, length_});
  }

  Pair run(const Results& results, IntArrayRef sizes, IntArrayRef strides, const Request& request) const {
    std::optional<Output> values;
    std::optional<Output> positions;
    if (results.values) values.emplace(site_, *results.values, sizes, input_.dtype).protect(input_);
    if (results.positions) positions.emplace(site_, *results.positions, sizes, kLong).protect(input_);
    if (values && positions) values->keep_apart_from(*positions);
    const View views[] = {values ? values->open(strides) : View{}, positions ? positions->open(strides) : View{}};
    if (input_.numel() > 0 && request.count > 0) {
      const Dims dims = order();
      const SortReach reach = backend(site_).sort_reach(length_, input_.numel());
      const ScalarType staged_as[] = {input_.dtype, reach.short_positions && request.count == length_ ? kShort : kLong};
      std::optional<Result> written[2];
      for (int i = 0; i < 2; ++i) {
        if (views[i].data != nullptr) written[i].emplace(*this, views[i], dims, request.count, staged_as[i]);
      }
      const auto data_of = [](const std::optional<Result>& result) { return result ? result->data() : nullptr; };
      const auto is_short = [](const std::optional<Result>& result) { return result && result->dtype() == kShort; };
      const Tensor matrices = as_matrices(dims, reach);
      const View rows = impl_of(site_.op, matrices).view();
      const auto stride = [&](int64_t dim) { return matrices.stride(dim) * rows.element_bytes(); };
      backend(site_).sort(site_, {rows.data, rows.dtype, input_.numel() / length_, length_, stride(-2), stride(-1),
                                  request.descending, request.wanted, request.first, request.count, data_of(written[0]),
                                  data_of(written[1]), matrices.size(-2), stride(0), is_short(written[1])});
      for (const std::optional<Result>& result : written) {
        if (result) result->deliver();
      }
    }
    Tensor first = values ? values->close() : Tensor();
    return {std::move(first), positions ? positions->close() : Tensor()};
  }

  const Tensor& self_;
  const TensorImpl& input_;
  Site site_;
  int64_t dim_;
  int64_t length_;
};

Pair kthvalue_to(const Results& results, const Tensor& self, int64_t k, int64_t dim, bool keepdim) {
  return Rows("kthvalue", self, dim).one(results, Wanted::kRanks, std::max(k, INT64_MIN + 1) - 1, keepdim);
}

Pair median_to(const Results& results, const Tensor& self, int64_t dim, bool keepdim) {
  const Rows rows("median", self, dim);
  return rows.one(results, Wanted::kMedian, (rows.length() - 1) / 2, keepdim);
}

Tensor median_of_all(Destination destination, const Tensor& self) {
  if (impl_of("median", self).numel() == 0 && self.is_floating_point())
    return deliver("median", destination, self.new_full({}, NAN));
  return std::get<0>(median_to({destination, {}}, self.reshape({self.numel()}), 0, /*keepdim=*/false));
}

}  // namespace

std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim, bool descending) {
  return Rows("sort", self, dim).sorted({}, descending);
}
std::tuple<Tensor, Tensor> sort(const Tensor& self, std::optional<bool> /*stable*/, int64_t dim, bool descending) {
  return sort(self, dim, descending);
}
std::tuple<Tensor&, Tensor&> sort_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim,
                                      bool descending) {
  Rows("sort", self, dim).sorted({into(values), into(indices)}, descending);
  return {values, indices};
}
std::tuple<Tensor&, Tensor&> sort_out(Tensor& values, Tensor& indices, const Tensor& self,
                                      std::optional<bool> /*stable*/, int64_t dim, bool descending) {
  return sort_out(values, indices, self, dim, descending);
}

Tensor argsort(const Tensor& self, int64_t dim, bool descending) {
  return std::get<1>(Rows("argsort", self, dim).sorted({.values = std::nullopt}, descending));
}
Tensor& argsort_out(Tensor& out, const Tensor& self, bool /*stable*/, int64_t dim, bool descending) {
  Rows("argsort", self, dim).sorted({std::nullopt, into(out)}, descending);
  return out;
}

std::tuple<Tensor, Tensor> topk(const Tensor& self, int64_t k, int64_t dim, bool largest, bool /*sorted*/) {
  return Rows("topk", self, dim).top({}, k, largest);
}
std::tuple<Tensor&, Tensor&> topk_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t k, int64_t dim,
                                      bool largest, bool /*sorted*/) {
  Rows("topk", self, dim).top({into(values), into(indices)}, k, largest);
  return {values, indices};
}

std::tuple<Tensor, Tensor> kthvalue(const Tensor& self, int64_t k, int64_t dim, bool keepdim) {
  return kthvalue_to({}, self, k, dim, keepdim);
}
std::tuple<Tensor&, Tensor&> kthvalue_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t k, int64_t dim,
                                          bool keepdim) {
  kthvalue_to({into(values), into(indices)}, self, k, dim, keepdim);
  return {values, indices};
}

std::tuple<Tensor, Tensor> median(const Tensor& self, int64_t dim, bool keepdim) {
  return median_to({}, self, dim, keepdim);
}
std::tuple<Tensor&, Tensor&> median_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim,
                                        bool keepdim) {
  median_to({into(values), into(indices)}, self, dim, keepdim);
  return {values, indices};
}
Tensor median(const Tensor& self) { return median_of_all({}, self); }
Tensor& median_out(Tensor& out, const Tensor& self) { return written(out, median_of_all(into(out), self)); }

std::tuple<Tensor, Tensor> mode(const Tensor& self, int64_t dim, bool keepdim) {
  return Rows("mode", self, dim).one({}, Wanted::kMode, 0, keepdim);
}
std::tuple<Tensor&, Tensor&> mode_out(Tensor& values, Tensor& indices, const Tensor& self, int64_t dim, bool keepdim) {
  Rows("mode", self, dim).one({into(values), into(indices)}, Wanted::kMode, 0, keepdim);
  return {values, indices};
}

}  // namespace tensor
