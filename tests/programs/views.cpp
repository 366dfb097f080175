// Views, copies and random fills.

#include "tests/programs/operation.h"

namespace tensor::test {
namespace {

Arguments two_dims(Pool& pool) {
  const Tensor a = pool.any(kAllDtypes, 1);
  return {{a}, {pool.dim(a.dim()), pool.dim(a.dim()), pool.between(-3, 3)}};
}

/// `j` and `k` are about within the dimension `i`.
Arguments two_places(Pool& pool) {
  const Tensor a = pool.any(kAllDtypes, 1);
  const int64_t dim = pool.dim(a.dim());
  const int64_t size = size_along(a, dim);
  return {{a}, {dim, pool.between(-size / 2 - 1, size), pool.between(0, size / 2 + 1)}, {pool.between(1, 3)}};
}

Arguments order_of_dims(Pool& pool) {
  const Tensor a = pool.any();
  return {{a}, {}, pool.permutation(a.dim())};
}

/// The same number of elements, with dimensions merged, split or swapped.
Arguments new_sizes(Pool& pool) {
  const Tensor a = pool.any();
  Sizes sizes;
  for (const int64_t size : a.sizes()) {
    if (!sizes.empty() && pool.one_in(3)) {
      sizes.back() *= size;
    } else if (size % 2 == 0 && pool.one_in(3)) {
      sizes.insert(sizes.end(), {2, size / 2});
    } else {
      sizes.push_back(size);
    }
  }
  if (pool.one_in(3)) sizes.insert(sizes.begin() + pool.between(0, std::ssize(sizes)), 1);
  if (!sizes.empty() && pool.one_in(6)) std::swap(sizes.front(), sizes.back());
  if (!sizes.empty() && pool.one_in(3)) sizes[pool.between(0, std::ssize(sizes) - 1)] = -1;
  return {{a}, {}, sizes};
}

Arguments larger_sizes(Pool& pool) {
  const Tensor a = pool.any();
  Sizes sizes = sizes_of(a);
  for (int64_t& size : sizes) size = size == 1 ? pool.size(3) : pool.one_in(3) ? -1 : size;
  if (pool.one_in(2)) sizes.insert(sizes.begin(), pool.size(3));
  return {{a}, {}, sizes};
}

Arguments counts_for_dims(Pool& pool) {
  const Tensor a = pool.any();
  Sizes counts(a.dim() + pool.flag());
  for (int64_t& count : counts) count = pool.one_in(2) ? 1 : pool.size(3);
  return {{a}, {}, counts};
}

Arguments source_and_destination(Pool& pool) {
  const Tensor a = pool.any();
  return {{a, pool.broadcasting(sizes_of(a), pool.one_in(2) ? a.dtype() : pool.one_of(kAllDtypes))}};
}

/// Such a cast is undefined in libtorch, or rounds twice.
bool casts_differently(const Tensor& source, ScalarType dtype) {
  if (isFloatingType(dtype)) return elementSize(dtype) == 2 && source.dtype() != kFloat && source.itemsize() > 2;
  return source.is_floating_point() && dtype != kBool && somewhere(~(source.abs() < 100) | (source < 0));
}

/// Its order in memory is then open, as is the place of an expanded dimension among ones of size 1.
bool has_tied_strides(const Arguments& x) {
  Sizes strides;
  for (int64_t dim = 0; dim < x.tensors[0].dim(); ++dim) {
    if (x.tensors[0].size(dim) > 1) strides.push_back(x.tensors[0].stride(dim));
  }
  std::ranges::sort(strides);
  return std::ranges::adjacent_find(strides) != strides.end() ||
         (!strides.empty() && strides[0] == 0 && std::ssize(strides) < x.tensors[0].dim());
}

/// `i` is a seed.
auto seeded(const Dtypes& among) {
  return [among](Pool& pool) -> Arguments { return {{pool.any(among)}, {pool.between(0, 1000), pool.between(1, 9)}}; };
}

Arguments weights(Pool& pool) {
  const Sizes sizes = pool.sizes(1, 2);
  const Tensor values = pool.noise(sizes, pool.dtype(kFloats));
  const int64_t count = pool.size(std::max<int64_t>(sizes.back(), 1));
  return {{pool.holding(pool.one_in(3) ? values * values * (values > 0) : values.abs())},
          {pool.between(0, 1000), count, pool.flag()}};
}

}  // namespace

#define DRAWS(name, ...) \
  Forms { OURS(a.clone().name(__VA_ARGS__, Generator(i))), nullptr, nullptr, OURS(a.name(__VA_ARGS__, Generator(i))) }

Operations view_operations() {
  using enum Match;
  return {
      {"transpose", kView, two_dims, FRESH(a.transpose(i, j))},
      {"movedim", kView, two_dims, FRESH(a.movedim(i, j))},
      {"diagonal", kView, two_dims, FRESH(a.diagonal(k, i, j))},
      {"flatten", kView, two_dims, FRESH(a.flatten(i, j))},
      {"permute", kView, order_of_dims, FRESH(a.permute(list))},
      {"select", kView, two_places, FRESH(a.select(i, j))},
      {"narrow", kView, two_places, FRESH(a.narrow(i, j, k))},
      {"slice", kView, two_places, FRESH(a.slice(i, j, j + 2 * k, list[0]))},
      {"unfold", kView, two_places, FRESH(a.unfold(i, k % 5, list[0]))},
      {"split", kView, two_places, FRESH(a.split(a.size(i) / 4 + k, i))},
      {"chunk", kView, two_places, FRESH(a.chunk(list[0], i))},
      {"squeeze", kView, along_some(), FRESH(a.squeeze(list))},
      {"unsqueeze", kView, along_one(), FRESH(a.unsqueeze(i))},
      {"view", kView, new_sizes, FRESH(a.view(list))},
      {"reshape", kView, new_sizes, FRESH(a.reshape(list))},
      {"expand", kView, larger_sizes, FRESH(a.expand(list))},
      {"clone", kView, one_tensor, FRESH(a.clone()), has_tied_strides},
      {"contiguous", kView, one_tensor, FRESH(a.contiguous())},
      {"to", kExact, source_and_destination, FRESH(a.to(b.scalar_type())),
       [](const Arguments& x) { return casts_differently(x.tensors[0], x.tensors[1].dtype()); }},
      {"copy_", kExact, source_and_destination, IN_PLACE(copy_(b)),
       [](const Arguments& x) { return casts_differently(x.tensors[1], x.tensors[0].dtype()); }},
      {"fill_", kExact, one_tensor, IN_PLACE(fill_(number))},
      {"flip", kExact, along_some(), RESULT(flip, a, list)},
      {"roll", kExact, two_places, RESULT(roll, a, j, i)},
      {"repeat",
       kExact,
       counts_for_dims,
       {OURS(a.repeat(list)), THEIRS(a.repeat(list)), OUT(repeat_out(outs[0], a, list))}},
      {"uniform_", kExact, seeded(kFloats), DRAWS(uniform_, -1, j)},
      {"normal_", kExact, seeded(kFloats), DRAWS(normal_, 1, j)},
      {"exponential_", kExact, seeded(kFloats), DRAWS(exponential_, j)},
      {"bernoulli_", kExact, seeded(kAllDtypes), DRAWS(bernoulli_, 0.1 * j)},
      {"random_", kExact, seeded(kNumbers), DRAWS(random_, 0, 10 * j)},
      {"multinomial",
       kExact,
       weights,
       {OURS(multinomial(a, j, k, Generator(i))), nullptr, OUT(multinomial_out(outs[0], a, j, k, Generator(i)))}},
  };
}

}  // namespace tensor::test
