#include "tests/programs/pool.h"

#include <algorithm>
#include <numeric>

namespace tensor::test {
namespace {

constexpr int64_t kRarely = 60;

int64_t span_of(const Sizes& sizes, const Geometry& geometry) {
  int64_t last = geometry.offset;
  for (size_t dim = 0; dim < sizes.size(); ++dim) last += std::max<int64_t>(sizes[dim] - 1, 0) * geometry.strides[dim];
  return last + 1;
}

bool is_among(ScalarType dtype, const Dtypes& dtypes) { return std::ranges::find(dtypes, dtype) != dtypes.end(); }

}  // namespace

Tensor storage_of(const Tensor& tensor) { return empty({0}, tensor.options()).set_(tensor.storage()); }

Pool::Pool(uint64_t seed)
    : random_(seed),
      dtype_(one_of(one_in(2) ? kFloats : kAllDtypes)),
      draw_{.specials = one_in(2), .extremes = one_in(4)},
      most_elements_(one_in(40)  ? 80000
                     : one_in(5) ? 4000
                                 : 200) {}

ScalarType Pool::dtype(const Dtypes& among) {
  if (one_in(kRarely)) return one_of(kAllDtypes);
  return is_among(dtype_, among) && !one_in(5) ? dtype_ : one_of(among);
}

Scalar Pool::number() {
  if (one_in(20)) return one_in(2);
  if (one_in(2)) return between(-3, 5);
  // Both 16-bit floats hold it, so it does not matter when it is rounded.
  return static_cast<double>(round_to(kHalf, random_array(kBFloat16, {}, draw_, random_).values[0]));
}

int64_t Pool::size(int64_t most) {
  if (one_in(25)) return 0;
  const int64_t near_power_of_two = (int64_t{1} << between(3, 16)) + between(-1, 1);
  if (one_in(4) && near_power_of_two <= most) return near_power_of_two;
  return between(1, std::max<int64_t>(one_in(3) ? most : std::min<int64_t>(most, 7), 1));
}

Sizes Pool::sizes(int64_t least_rank, int64_t most_rank) {
  Sizes sizes(between(least_rank, one_in(3) ? most_rank : std::clamp<int64_t>(3, least_rank, most_rank)));
  int64_t room = most_elements_;
  for (int64_t& each : sizes) {
    each = size(room);
    room /= std::max<int64_t>(each, 1);
  }
  std::ranges::shuffle(sizes, random_);
  return sizes;
}

int64_t Pool::dim(int64_t rank) {
  rank = std::max<int64_t>(rank, 1);
  return one_in(kRarely) ? between(-rank - 1, rank) : between(-rank, rank - 1);
}

Sizes Pool::dims(int64_t rank) {
  Sizes dims = permutation(rank);
  dims.resize(between(std::min<int64_t>(rank, 1), rank));
  if (one_in(kRarely)) dims.push_back(dim(rank));
  return dims;
}

Sizes Pool::permutation(int64_t count) {
  Sizes order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random_);
  return order;
}

Tensor Pool::any(const Dtypes& among, int64_t least_rank) {
  if (!tensors_.empty() && !one_in(4)) {
    const Tensor tensor = one_in(2) ? tensors_.back() : one_of(tensors_);
    if (is_among(tensor.dtype(), among) && tensor.dim() >= least_rank) return tensor;
  }
  const Sizes chosen = sizes(least_rank);
  return shaped(chosen, dtype(among));
}

Tensor Pool::shaped(Sizes sizes, ScalarType dtype) {
  if (!sizes.empty() && one_in(3 * kRarely)) ++sizes[between(0, std::ssize(sizes) - 1)];
  Geometry geometry = random_geometry(sizes, random_);
  if (!sizes.empty() && one_in(10)) geometry.strides[between(0, std::ssize(sizes) - 1)] = between(0, 2);
  for (auto other = tensors_.rbegin(); other != tensors_.rend(); ++other) {
    if (other->dtype() != dtype || one_in(2)) continue;
    if (other->sizes() == IntArrayRef(sizes) && one_in(2)) return *other;
    if (other->storage().size() >= span_of(sizes, geometry))
      return other->as_strided(sizes, geometry.strides, geometry.offset);
  }
  tensors_.push_back(fresh(sizes, geometry, dtype));
  return tensors_.back();
}

Tensor Pool::broadcasting(const Sizes& sizes, ScalarType dtype) {
  Sizes fewer(sizes.begin() + (one_in(4) ? between(0, std::ssize(sizes)) : 0), sizes.end());
  for (int64_t& each : fewer) each = one_in(6) ? 1 : each;
  return shaped(fewer, dtype);
}

Tensor Pool::holding(const Tensor& values) {
  const Sizes sizes = values.sizes().vec();
  return fresh(sizes, random_geometry(sizes, random_), values.dtype()).copy_(values);
}

Tensor Pool::noise(const Sizes& sizes, ScalarType dtype) {
  return Placed(random_array(dtype, sizes, {-1, 1, false, false}, random_), Layout::kDense, kCPU).tensor();
}

Tensor Pool::indices(const Sizes& sizes, int64_t low, int64_t high) {
  // Few distinct ones make every index repeat.
  const int64_t last = one_in(5) ? std::min(low + 2, high - 1) : high - 1;
  std::vector<int64_t> values(count_of(sizes));
  for (int64_t& value : values) value = between(low, std::max(low, last));
  if (!values.empty() && one_in(kRarely)) values[between(0, std::ssize(values) - 1)] = one_in(2) ? high : -high - 1;
  return holding(tensor(values, one_in(4) ? kInt : kLong).view(sizes));
}

void Pool::keep(const Tensor& tensor) {
  if (tensor.numel() <= 2 * most_elements_ && tensor.dim() <= 6) tensors_.push_back(tensor);
}

Tensor Pool::fresh(const Sizes& sizes, const Geometry& geometry, ScalarType dtype) {
  const int64_t span = span_of(sizes, geometry) + between(0, 20);
  return Placed(random_array(dtype, {span}, draw_, random_), Layout::kDense, kCPU)
      .tensor()
      .as_strided(sizes, geometry.strides, geometry.offset);
}

}  // namespace tensor::test
