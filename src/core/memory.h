#pragma once

#include <utility>

namespace tensor {

/// Memory on some device, with the way to give it back.
class Memory {
 public:
  using Release = void (*)(void* owner) noexcept;

  Memory() = default;
  /// A null `release` makes this a borrowed address.
  Memory(void* data, void* owner, Release release) : data_(data), owner_(owner), release_(release) {}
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

  char* data() const { return static_cast<char*>(data_); }

 private:
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(owner_, other.owner_);
    std::swap(release_, other.release_);
  }

  void* data_ = nullptr;
  void* owner_ = nullptr;
  Release release_ = nullptr;
};

}  // namespace tensor
