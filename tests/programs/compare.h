#pragma once

#include "tests/programs/operation.h"

namespace tensor::test {

/// Throws a std::logic_error.
[[noreturn]] void disagree(const std::string& how);

/// Decides whether two results of one call agree.
class Tolerance {
 public:
  Tolerance(Match match, const Arguments& arguments);

  /// Throws unless the dtypes, sizes and values agree.
  void check(const std::string& who, const Array& actual, const Array& expected) const;
  /// The same for libtorch's result, which may have zeros of the other sign.
  void check_peer(Array peer, Array ours) const;

 private:
  Real slack(ScalarType dtype, Real value) const;

  Match match_;
  /// A bound on the terms of a sum, or infinity if they are so large or small that it may leave its dtype on the way.
  Real terms_ = 1;
};

}  // namespace tensor::test
