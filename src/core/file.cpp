#include "src/core/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>

namespace tensor {

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void File::check(bool succeeded, const char* action) const {
  if (!succeeded) refuse("cannot ", action, " it: ", std::generic_category().message(errno));
}

InputFile::InputFile(const char* op, const std::string& path) : File(op, path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
  descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  check(descriptor_ >= 0 && ::fstat(descriptor_, &status) == 0, "open");
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  left_ = status.st_size;
}

void InputFile::require(int64_t bytes, const char* what) const {
  if (bytes > left_) refuse("it is truncated: ", what, " needs ", bytes, " bytes, and ", left_, " are left");
}

void InputFile::read(void* destination, int64_t bytes, const char* what) {
  require(bytes, what);
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = ::read(descriptor_, static_cast<char*>(destination) + done, bytes - done);
    if (count < 0 && errno == EINTR) continue;
    check(count >= 0, "read");
    if (count == 0) refuse("it shrank while it was being read");
    done += count;
  }
  left_ -= bytes;
}

std::string InputFile::read_string(int64_t bytes, const char* what) {
  require(bytes, what);
  std::string text(bytes, '\0');
  read(text.data(), bytes, what);
  return text;
}

ReplacingFile::ReplacingFile(const char* op, const std::string& path) : File(op, path), target_(path) {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists) {
    if (!S_ISREG(old.st_mode)) refuse("it is not a regular file");
    // A link stays a link, and the file that it leads to is replaced.
    std::error_code error;
    target_ = std::filesystem::canonical(path, error);
    if (error) refuse("cannot follow it: ", error.message());
  }
  static std::atomic<uint64_t> serial;
  const mode_t mode = exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
  std::string name;
  do {
    name = std::filesystem::path(target_).replace_filename(join({".tensor-", ::getpid(), "-", serial++, ".part"}));
    descriptor_ = ::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (descriptor_ < 0 && errno == EEXIST);
  check(descriptor_ >= 0, "create");
  temporary_ = std::move(name);
  // The umask may have dropped permissions that the old file had. Not every file system lets them be restored.
  if (exists) ::fchmod(descriptor_, mode);
}

ReplacingFile::~ReplacingFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void ReplacingFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    check(count >= 0, "write");
    bytes.remove_prefix(count);
  }
}

void ReplacingFile::commit(bool durable) {
  check(!durable || ::fsync(descriptor_) == 0, "write");
  check(::rename(temporary_.c_str(), target_.c_str()) == 0, "replace");
  temporary_.clear();
}

}  // namespace tensor
