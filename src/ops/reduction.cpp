#include "src/ops/reduction.h"

#include "src/core/elements.h"

namespace tensor {

/// The Outputs of the results that are wanted.
class Reduction::Outputs {
 public:
  Outputs(const Reduction& reduction, const Requests& wanted) {
    for (int i = 0; i < math::kMaxResults; ++i) {
      const std::optional<Wanted>& result = wanted[i];
      if (!result) continue;
      outputs_[i].emplace(reduction.site_, result->destination, reduction.result_sizes_, result->dtype, result->cast);
    }
    std::optional<Output>& first = outputs_[0];
    std::optional<Output>& second = outputs_[1];
    if (first && second) first->keep_apart_from(*second);
  }

  template <class Body>
  void for_each(const Body& body) {
    for (int i = 0; i < math::kMaxResults; ++i) {
      if (std::optional<Output>& output = outputs_[i]) body(i, *output);
    }
  }

  Pair close() {
    Tensor results[math::kMaxResults];
    for_each([&](int i, Output& output) { results[i] = output.close(); });
    return {std::move(results[0]), std::move(results[1])};
  }

 private:
  std::optional<Output> outputs_[math::kMaxResults];
};

Reduction::Reduction(const char* op, const Tensor& self, DimSet dims, bool keepdim)
    : site_{op, impl_of(op, self).device()}, dims_(dims), keepdim_(keepdim) {
  const IntArrayRef sizes = self.sizes();
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (dims[dim]) count_ *= sizes[dim];
    if (!dims[dim] || keepdim) result_sizes_.push_back(dims[dim] ? 1 : sizes[dim]);
  }
}

Reduction::Reduction(const char* op, const Tensor& self, IntArrayRef dims, bool keepdim)
    : Reduction(op, self, dims.empty() ? DimSet().set() : wrap_dims(op, dims, impl_of(op, self).rank()), keepdim) {}

Dims Reduction::pick(IntArrayRef values, bool reduced) const {
  Dims picked;
  for (size_t dim = 0; dim < values.size(); ++dim) {
    if (dims_[dim] == reduced) picked.push_back(values[dim]);
  }
  return picked;
}

ReduceCall Reduction::plan(int reducer, const View& input, const View (&results)[math::kMaxResults]) const {
  const Dims kept_sizes = pick(input.sizes, /*reduced=*/false);
  const Dims reduced_sizes = pick(input.sizes, /*reduced=*/true);
  Dims strides[1 + math::kMaxResults];
  strides[0] = pick(input.strides, /*reduced=*/false);
  View kept[1 + math::kMaxResults] = {{input.data, input.dtype, kept_sizes, strides[0]}};
  for (int i = 0; i < math::kMaxResults; ++i) {
    if (results[i].data == nullptr) continue;
    strides[i + 1] = keepdim_ ? pick(results[i].strides, /*reduced=*/false) : Dims(results[i].strides);
    kept[i + 1] = {results[i].data, results[i].dtype, kept_sizes, strides[i + 1]};
  }
  const Dims reduced_strides = pick(input.strides, /*reduced=*/true);
  return {reducer,
          plan_loop(kept_sizes, kept),
          plan_loop(reduced_sizes, View{input.data, input.dtype, reduced_sizes, reduced_strides}),
          {}};
}

/// A copy in which the kept dimensions merge into one, and so do the reduced ones.
Tensor Reduction::compacted(const Tensor& input) const {
  Dims order;
  for (const bool reduced : {true, false}) {
    for (int64_t dim = input.dim(); dim-- > 0;) {
      if (dims_[dim] == reduced) order.push_back(dim);
    }
  }
  return input.new_empty_strided(input.sizes(), dense_strides_in_order(input.sizes(), order)).copy_(input);
}

Reduction::Pair Reduction::run_reducer(int reducer, const Tensor& input, const Requests& wanted,
                                       const math::ReduceParameters& parameters) const {
  const TensorImpl& source = impl_of(op(), input);
  const std::optional<Scalar> if_empty = wanted[0].value_or(Wanted{}).if_empty;
  if (count_ == 0 && !if_empty) fail(op(), "cannot reduce a dimension of size 0 in ", source.sizes());

  Outputs outputs(*this, wanted);
  outputs.for_each([&](int /*which*/, Output& output) { output.protect(source); });
  View results[math::kMaxResults];
  outputs.for_each([&](int i, Output& output) { results[i] = output.open(); });
  if (source.numel() == 0) {
    if (count_ == 0) fill_elements(site_, results[0], if_empty.value_or(0));
    return outputs.close();
  }

  ReduceCall call = plan(reducer, source.view(), results);
  if (call.kept.rank <= kMaxReduceRank && call.reduced.rank <= kMaxReduceRank) {
    call.parameters = parameters;
    backend(site_.device).reduce(site_, call);
    return outputs.close();
  }

  // Too many dimensions stay apart. A compact input and fresh results leave one of each kind.
  Requests fresh;
  outputs.for_each([&](int i, Output& /*output*/) { fresh[i] = Wanted{{}, results[i].dtype}; });
  const auto [first, second] = run_reducer(reducer, compacted(input), fresh, parameters);
  if (first.defined()) copy_elements(site_, results[0], impl_of(op(), first).view());
  if (second.defined()) copy_elements(site_, results[1], impl_of(op(), second).view());
  return outputs.close();
}

Reduction::Pair Reduction::deliver(const Pair& results, const std::optional<Wanted>& first,
                                   const std::optional<Wanted>& second) const {
  const Tensor shaped[] = {std::get<0>(results).reshape(result_sizes_), std::get<1>(results).reshape(result_sizes_)};
  Outputs outputs(*this, {first, second});
  outputs.for_each(
      [&](int i, Output& output) { copy_elements(site_, output.open(), impl_of(op(), shaped[i]).view()); });
  return outputs.close();
}

}  // namespace tensor
