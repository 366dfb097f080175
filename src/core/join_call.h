#pragma once

#include <span>

#include "src/core/shape.h"
#include "src/core/view.h"

namespace tensor {

/// One input of a join. It is kept small because there may be thousands.
struct JoinPart {
  char* data;
  /// In elements.
  const int64_t* strides;
  /// Its size along the joined dimension, which is not 0.
  int64_t length;
  ScalarType dtype;
  /// Whether it differs from the part before it only in its address.
  bool like_previous = false;
};

/// Copies parts to consecutive ranges of one dimension of the output, converting them to its dtype.
struct JoinCall {
  /// A part's stride along one of the output's dimensions.
  int64_t stride(const JoinPart& part, int64_t along) const {
    return !stacked || along < dim ? part.strides[along] : along == dim ? 1 : part.strides[along - 1];
  }

  View output;
  int64_t dim;
  std::span<const JoinPart> parts;
  /// Whether the parts lack the joined dimension.
  bool stacked;
};

/// The two sides of the copy of one part, which starts at `first` along the joined dimension.
class PartCopy {
 public:
  PartCopy(const JoinCall& call, const JoinPart& part, int64_t first)
      : output_(call.output), part_(part), sizes_(output_.sizes), target_(output_.data), source_(part.data) {
    for (int64_t dim = 0; dim < std::ssize(sizes_); ++dim) strides_.push_back(call.stride(part, dim));
    sizes_[call.dim] = part.length;
    target_ += first * output_.strides[call.dim] * output_.element_bytes();
  }

  /// Keeps `count` positions of a dimension from `first` on.
  void narrow(int64_t dim, int64_t first, int64_t count) {
    sizes_[dim] = count;
    target_ += first * output_.strides[dim] * output_.element_bytes();
    source_ += first * strides_[dim] * source().element_bytes();
  }

  View target() const { return {target_, output_.dtype, sizes_, output_.strides}; }
  View source() const { return {source_, part_.dtype, sizes_, strides_}; }

 private:
  const View& output_;
  const JoinPart& part_;
  Dims sizes_;
  Dims strides_;
  char* target_;
  char* source_;
};

}  // namespace tensor
