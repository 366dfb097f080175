#pragma once

#include <utility>

namespace tensor {

/// Memory on some device, with the way to give it back.
class Memory {
 public:
  using Release = void (*)(void* owner) noexcept;
  using Use = void (*)(void* owner);

  Memory() = default;
  /// A null `release` makes this a borrowed address.
  Memory(void* data, void* owner, Release release, Use use = nullptr)
      : data_(data), owner_(owner), release_(release), use_(use) {}
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory&& other) noexcept {
    Memory(std::move(other)).swap(*this);
    return *this;
  }
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() {
    if (release_ != nullptr) release_(owner_);
  }

  /// The address, for work that is about to be queued. This is how a GPU's allocator learns which streams use it.
  char* data() const {
    if (use_ != nullptr) use_(owner_);
    return address();
  }
  /// The address, for any other purpose.
  char* address() const { return static_cast<char*>(data_); }
  /// The owner, if it is one that `release` frees.
  void* owner_if(Release release) const { return release_ == release ? owner_ : nullptr; }

 private:
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(owner_, other.owner_);
    std::swap(release_, other.release_);
    std::swap(use_, other.use_);
  }

  void* data_ = nullptr;
  void* owner_ = nullptr;
  Release release_ = nullptr;
  Use use_ = nullptr;
};

}  // namespace tensor
