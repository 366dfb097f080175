#pragma once

#include "tests/support/layouts.h"

namespace tensor::test {

/// The whole storage under a tensor, as a vector of its dtype.
Tensor storage_of(const Tensor& tensor);

/// One program's random numbers and its tensors, which are on the CPU. Operands are often earlier results, or other
/// views of their memory, and now and then they are invalid.
class Pool {
 public:
  explicit Pool(uint64_t seed);

  int64_t between(int64_t low, int64_t high) { return random_between(low, high, random_); }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  int64_t flag() { return between(0, 1); }
  template <class List>
  auto one_of(const List& list) {
    return list[between(0, std::ssize(list) - 1)];
  }

  /// Mostly the program's own, so that its tensors can share memory.
  ScalarType dtype(const Dtypes& among = kAllDtypes);
  Scalar number();
  /// Of one dimension: mostly tiny, and at most `most`.
  int64_t size(int64_t most = 150);
  Sizes sizes(int64_t least_rank = 0, int64_t most_rank = 5);
  /// A dimension, counted from either end.
  int64_t dim(int64_t rank);
  /// Some distinct ones.
  Sizes dims(int64_t rank);
  Sizes permutation(int64_t count);

  Tensor any(const Dtypes& among = kAllDtypes, int64_t least_rank = 0);
  /// In any layout, which may overlap itself or another tensor.
  Tensor shaped(Sizes sizes, ScalarType dtype);
  /// One that broadcasts to `sizes`.
  Tensor broadcasting(const Sizes& sizes, ScalarType dtype);
  /// These values in any layout, in memory of their own.
  Tensor holding(const Tensor& values);
  /// Values from -1 to 1, dense.
  Tensor noise(const Sizes& sizes, ScalarType dtype);
  /// From `low` to below `high`.
  Tensor indices(const Sizes& sizes, int64_t low, int64_t high);

  /// Offers a result to later steps.
  void keep(const Tensor& tensor);

 private:
  Tensor fresh(const Sizes& sizes, const Geometry& geometry, ScalarType dtype);

  Random random_;
  ScalarType dtype_;
  Draw draw_;
  /// Of a new tensor. It is large enough in some programs to reach the kernels that take several blocks or threads.
  int64_t most_elements_;
  std::vector<Tensor> tensors_;
};

}  // namespace tensor::test
