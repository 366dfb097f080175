#pragma once

#include <string>

namespace tensor::cuda {

/// A library of the CUDA Toolkit, opened when it is first needed so that other programs never pay for it.
/// It stays loaded for the life of the process.
class SharedLibrary {
 public:
  /// Looks where the dynamic linker does, and then in the toolkit that this library was built with.
  SharedLibrary(const char* op, std::string file);

  template <class Function>
  void find(const std::string& name, Function*& function) const {
    function = reinterpret_cast<Function*>(address_of(name.c_str()));
  }

 private:
  void* address_of(const char* name) const;

  const char* op_;
  std::string file_;
  void* handle_;
};

}  // namespace tensor::cuda
