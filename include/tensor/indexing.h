#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <vector>

#include "tensor/operand.h"

// Python's brackets: `a[1, ..., None, 2:, mask]` is `a.index({1, Ellipsis, None, Slice(2), mask})`.
//
// Integers, slices, None and Ellipsis make a view. The index tensors then broadcast against each other, and a mask
// stands for the coordinates of its true elements. Their shape replaces the dimensions that they index if those are
// neighbours, and otherwise comes first. Negative indices count from the end, and index tensors may be on the CPU.
// A mask waits for the GPU, unless a single value is assigned through it; so does a 0-dimensional integer tensor.
namespace tensor {
namespace indexing {

/// A new dimension of size 1, or a bound that a Slice leaves open.
inline constexpr std::nullopt_t None = std::nullopt;

/// As many whole dimensions as the other indices leave.
struct EllipsisIndexType {};
inline constexpr EllipsisIndexType Ellipsis;

class Slice {
 public:
  Slice(std::optional<int64_t> start = {}, std::optional<int64_t> stop = {}, std::optional<int64_t> step = {})
      : start_(start.value_or(0)), stop_(stop.value_or(INT64_MAX)), step_(step.value_or(1)) {}

  int64_t start() const { return start_; }
  int64_t stop() const { return stop_; }
  int64_t step() const { return step_; }

 private:
  int64_t start_;
  int64_t stop_;
  int64_t step_;
};

/// One entry between the brackets.
class TENSOR_API TensorIndex {
 public:
  TensorIndex(std::nullopt_t /*none*/) : kind_(Kind::kNone) {}
  TensorIndex(EllipsisIndexType /*ellipsis*/) : kind_(Kind::kEllipsis) {}
  /// Only "..." is accepted.
  TensorIndex(const char* ellipsis);
  /// A bool adds a dimension of size 1 if it is true, and of size 0 if not.
  template <std::integral T>
  TensorIndex(T value)
      : kind_(std::same_as<T, bool> ? Kind::kBoolean : Kind::kInteger), integer_(Scalar(value).toLong()) {}
  TensorIndex(Slice slice) : kind_(Kind::kSlice), slice_(slice) {}
  TensorIndex(const Tensor& tensor);

  bool is_none() const { return kind_ == Kind::kNone; }
  bool is_ellipsis() const { return kind_ == Kind::kEllipsis; }
  bool is_integer() const { return kind_ == Kind::kInteger; }
  bool is_boolean() const { return kind_ == Kind::kBoolean; }
  bool is_slice() const { return kind_ == Kind::kSlice; }
  bool is_tensor() const { return kind_ == Kind::kTensor; }

  int64_t integer() const { return integer_; }
  bool boolean() const { return integer_ != 0; }
  const Slice& slice() const { return slice_; }
  Tensor tensor() const;

 private:
  enum class Kind : uint8_t { kNone, kEllipsis, kInteger, kBoolean, kSlice, kTensor };

  Kind kind_;
  int64_t integer_ = 0;
  Slice slice_;
  TensorBase tensor_;
};

}  // namespace indexing

/// ATen's list. Unlike a vector it has no constructor that `{2, tensor}` could be taken for.
template <class T>
class List : public std::vector<T> {
 public:
  List() = default;
  List(std::initializer_list<T> values) : std::vector<T>(values) {}
  List(std::vector<T> values) : std::vector<T>(std::move(values)) {}

  const T& get(size_t position) const { return this->at(position); }
  void set(size_t position, T value) { this->at(position) = std::move(value); }
};

/// An index tensor or a mask for each leading dimension. An absent one keeps its dimension whole.
using IndexTensors = List<std::optional<Tensor>>;

/// A copy of the elements that they pick, as in NumPy's advanced indexing.
TENSOR_API Tensor index(const Tensor& self, const IndexTensors& indices);
TENSOR_API Tensor& index_out(Tensor& out, const Tensor& self, const IndexTensors& indices);

/// Writes, or adds, `values` to the elements that `index` would read. They broadcast to its result.
TENSOR_API Tensor& index_put_(Tensor& self, const IndexTensors& indices, const Tensor& values, bool accumulate = false);
TENSOR_API Tensor index_put(const Tensor& self, const IndexTensors& indices, const Tensor& values,
                            bool accumulate = false);
TENSOR_API Tensor& index_put_out(Tensor& out, const Tensor& self, const IndexTensors& indices, const Tensor& values,
                                 bool accumulate = false);

namespace detail {

TENSOR_API Tensor get_item(const Tensor& self, ArrayRef<indexing::TensorIndex> indices);
TENSOR_API Tensor& set_item(Tensor& self, ArrayRef<indexing::TensorIndex> indices, const Operand& values,
                            bool accumulate);

template <class Self>
class IndexingMethods : public Methods<Self, IndexingMethods<Self>> {
  using Indices = ArrayRef<indexing::TensorIndex>;
  // A list in braces prefers these to any other parameter.
  using BracedIndices = std::initializer_list<indexing::TensorIndex>;
  using BracedTensors = std::initializer_list<std::optional<Self>>;

  TENSOR_METHODS_OF(IndexingMethods)
  Self index(Indices indices) const { return get_item(self(), indices); }
  Self index(BracedIndices indices) const { return get_item(self(), indices); }
  Self index(const IndexTensors& indices) const { TENSOR_FORWARD(index, self(), indices); }

  Self& index_put_(Indices indices, const Self& values, bool accumulate = false) const {
    return set_item(target(), indices, values, accumulate);
  }
  Self& index_put_(Indices indices, const Scalar& value) const { return set_item(target(), indices, value, false); }
  Self& index_put_(BracedIndices indices, const Self& values) const { return index_put_(Indices(indices), values); }
  Self& index_put_(BracedIndices indices, const Scalar& value) const { return index_put_(Indices(indices), value); }
  Self& index_put_(const IndexTensors& indices, const Self& values, bool accumulate = false) const {
    TENSOR_FORWARD(index_put_, target(), indices, values, accumulate);
  }
  Self& index_put_(BracedTensors indices, const Self& values, bool accumulate) const {
    TENSOR_FORWARD(index_put_, target(), indices, values, accumulate);
  }
  Self index_put(const IndexTensors& indices, const Self& values, bool accumulate = false) const {
    TENSOR_FORWARD(index_put, self(), indices, values, accumulate);
  }
};

}  // namespace detail
}  // namespace tensor
