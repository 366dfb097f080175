#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

namespace tensor::test {

/// An empty folder for the length of a test.
class Folder {
 public:
  Folder() { std::filesystem::create_directories(path_); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const char* name) const { return path_ / name; }
  int64_t entries() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / ("tensor-test-" + std::to_string(getpid()));
};

}  // namespace tensor::test
