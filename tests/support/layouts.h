#pragma once

// Tensors whose memory is built and read by plain loops. Only whole storages, as bytes, go through the library.

#include <array>

#include "tests/support/reference.h"

namespace tensor::test {

enum class Layout : uint8_t { kDense, kTransposed, kHoled, kHoledTransposed, kStepped, kOffAlignment, kExpanded };

inline constexpr std::array kWritableLayouts = {Layout::kDense,           Layout::kTransposed, Layout::kHoled,
                                                Layout::kHoledTransposed, Layout::kStepped,    Layout::kOffAlignment};
inline constexpr std::array kLayouts = {Layout::kDense,           Layout::kTransposed, Layout::kHoled,
                                        Layout::kHoledTransposed, Layout::kStepped,    Layout::kOffAlignment,
                                        Layout::kExpanded};

struct Geometry {
  Sizes strides;
  int64_t offset = 0;
};

Geometry geometry_of(const Sizes& sizes, Layout layout);
/// Any order of the dimensions, with some holes.
Geometry random_geometry(const Sizes& sizes, Random& random);

/// The place in the storage of each element, in logical order.
std::vector<int64_t> places_of(IntArrayRef sizes, IntArrayRef strides, int64_t offset);

/// A tensor with poison, which reads as NaN or as a huge integer, in every place of its storage that it does not own.
class Placed {
 public:
  Placed(const Array& array, const Geometry& geometry, Device device);
  Placed(const Array& array, Layout layout, Device device) : Placed(array, geometry_of(array.sizes, layout), device) {}

  Tensor& tensor() { return tensor_; }
  /// The elements as they were placed. An expanded layout has room for only some of those it was given.
  const Array& array() const { return array_; }

  void check_unchanged() const;
  /// Checks that nothing but the elements has changed, and reads those.
  Array read_checking_holes() const;

 private:
  std::vector<uint8_t> bytes_;
  std::vector<int64_t> places_;
  Array array_;
  Tensor tensor_;
};

/// An array that is all poison, to place as an output.
Array poisoned(ScalarType dtype, const Sizes& sizes);

Array read(const Tensor& tensor);

/// A dense tensor with these values, repeated or cut to fill `sizes`; a vector of them if there are no sizes.
Tensor make(const std::vector<Real>& values, ScalarType dtype, Device device, const Sizes& sizes = {});

/// Checks the dtype, the sizes and every element, and reports the first that is wrong.
void check_array(const Array& actual, ScalarType dtype, const Sizes& sizes, const std::vector<Expected>& expected,
                 const std::vector<const Array*>& inputs = {});
void check_array(const Array& actual, const Array& expected);

/// Checks a tensor against exact values, repeated as `make` repeats them.
void check_values(const Tensor& tensor, const std::vector<Real>& values);

/// The sizes, strides and dtype, for a failing test's message.
std::string describe(const Tensor& tensor);

}  // namespace tensor::test
