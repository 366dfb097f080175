#pragma once

// The front end of every gather and scatter: it lines an index up with a table and with values.

#include "src/ops/output.h"

namespace tensor {

/// A 0-dimensional tensor is indexed as a vector of one element.
inline int64_t size_along(const TensorImpl& tensor, int64_t dim) {
  return tensor.rank() == 0 ? 1 : tensor.sizes()[dim];
}

/// Whether `index` has the rank of `tensor`, and is no larger along any dimension but the one given.
bool fits_within(const TensorImpl& index, const TensorImpl& tensor, std::optional<int64_t> apart_from = {});

/// For a dimension that is about to be indexed: throws if it is empty.
void check_has_slots(const char* op, const TensorImpl& table, int64_t dim);

/// Throws unless `index` has a dtype for indices and the site can read it.
void admit_index(Site& site, const TensorImpl& index);

/// What a scatter writes: a tensor of the table's dtype, which may be 0-dimensional, or else a number that fits it.
struct ScatterValues {
  Tensor tensor;
  Scalar number = {};
  math::Combine combine = math::Combine::kAssign;
  /// For a sum.
  Scalar factor = 1;
};

class Picks {
 public:
  enum class Shape : uint8_t {
    kSlices,    ///< The index is a vector, and each entry picks a slice.
    kElements,  ///< The index has the table's rank, and each entry picks an element.
  };
  enum class Negatives : uint8_t { kRefused, kFromEnd };

  /// Checks all that can be seen without reading the index. It keeps `index` alive, and needs only the table's sizes.
  Picks(const Site& site, const TensorImpl& table, int64_t dim, Tensor index, Shape shape,
        Negatives negatives = Negatives::kRefused);

  Site& site() { return site_; }
  int64_t dim() const { return dim_; }
  /// The sizes of the values.
  IntArrayRef sizes() const { return sizes_; }

  void gather(const View& values, const View& table) const;
  /// A tensor of values may be larger than `sizes`. For `has_holes`, see ScatterCall.
  void scatter(const View& table, const ScatterValues& values, bool has_holes = false) const;

 private:
  /// Returns false if there is nothing to do.
  bool plan(IndexCall& call, const View& values, const View& table) const;

  Site site_;
  int64_t dim_;
  Tensor index_;
  Negatives negatives_;
  Dims sizes_;
  Dims index_strides_;
};

}  // namespace tensor
