#pragma once

#include <tensor/tensor.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace tensor::test {

/// The GPU. Without one the test is skipped, or fails if TENSOR_REQUIRE_CUDA is 1.
Device require_cuda();

/// Waits for a device, which is when a kernel's fault is thrown.
void wait_for(Device device);

}  // namespace tensor::test

#define TENSOR_TEST_ON_DEVICES(body, name, tags)                                     \
  static void body(::tensor::Device);                                                \
  TEST_CASE(name " (cpu)", tags "[cpu]") { body(::tensor::kCPU); }                   \
  TEST_CASE(name " (cuda)", tags "[cuda]") { body(::tensor::test::require_cuda()); } \
  static void body(const ::tensor::Device device)

/// One test case for each device, which the body knows as `device`.
#define TEST_ON_DEVICES(name, tags) TENSOR_TEST_ON_DEVICES(INTERNAL_CATCH_UNIQUE_NAME(on_device), name, tags)

/// Checks that `call` throws an error whose message contains `text`.
#define CHECK_REFUSED(call, text) CHECK_THROWS_MATCHES(call, ::tensor::Error, ::tensor::test::Says(text))

namespace tensor::test {

class Says : public Catch::Matchers::MatcherBase<Error> {
 public:
  explicit Says(std::string text) : text_(std::move(text)) {}
  bool match(const Error& error) const override {
    return std::string_view(error.what()).find(text_) != std::string_view::npos;
  }
  std::string describe() const override { return "says \"" + text_ + "\""; }

 private:
  std::string text_;
};

}  // namespace tensor::test
