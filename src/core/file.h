#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/core/fail.h"

namespace tensor {

/// An open file whose errors name the operation and the path.
class File {
 public:
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(op_, "'", path_, "': ", parts...);
  }

 protected:
  File(const char* op, std::string path) : op_(op), path_(std::move(path)) {}
  ~File();

  /// Throws with errno's text unless `succeeded`.
  void check(bool succeeded, const char* action) const;
  const std::string& path() const { return path_; }

  int descriptor_ = -1;

 private:
  const char* op_;
  std::string path_;
};

class InputFile : public File {
 public:
  InputFile(const char* op, const std::string& path);

  /// Throws if fewer than `bytes` are left; call it before allocating room for them.
  void require(int64_t bytes, const char* what) const;
  void read(void* destination, int64_t bytes, const char* what);
  std::string read_string(int64_t bytes, const char* what);

 private:
  int64_t left_ = 0;
};

/// Writes beside the path and takes its place on `commit`, so the path holds the old file or all of the new one.
class ReplacingFile : public File {
 public:
  ReplacingFile(const char* op, const std::string& path);
  ReplacingFile(const ReplacingFile&) = delete;
  ReplacingFile& operator=(const ReplacingFile&) = delete;
  ~ReplacingFile();

  void write(std::string_view bytes);
  /// Unless it is `durable`, a power cut may leave the path with part of the new file.
  void commit(bool durable = true);

 private:
  std::string target_;
  std::string temporary_;
};

}  // namespace tensor
