#pragma once

#include <cstddef>
#include <new>

namespace tensor {

/// Gives T an `operator new` that reuses the few objects its thread freed last. A view is little more than one
/// allocation, and this is several times quicker than malloc.
template <class T>
class Recycled {
 public:
  static void* operator new(size_t bytes) {
    Spares& spares = spares_;
    return spares.count > 0 ? spares.blocks[--spares.count] : ::operator new(bytes);
  }

  static void operator delete(void* block) noexcept {
    Spares& spares = spares_;
    if (!spares.started) start(spares);
    if (spares.count < spares.capacity) {
      spares.blocks[spares.count++] = block;
    } else {
      ::operator delete(block);
    }
  }

 private:
  friend T;
  Recycled() = default;

#ifdef __SANITIZE_ADDRESS__
  static constexpr int kCapacity = 0;  // Reuse would hide a use after free.
#else
  static constexpr int kCapacity = 16;
#endif

  // Trivial, so that it stays usable while the thread's other objects, which may hold tensors, are destroyed.
  struct Spares {
    void* blocks[kCapacity + 1];
    int count;
    int capacity;
    bool started;
  };

  struct FreeAtThreadExit {
    ~FreeAtThreadExit() {
      spares_.capacity = 0;
      while (spares_.count > 0) ::operator delete(spares_.blocks[--spares_.count]);
    }
  };

  [[gnu::noinline]] static void start(Spares& spares) {
    static thread_local const FreeAtThreadExit at_exit;
    spares.started = true;
    spares.capacity = kCapacity;
  }

  static inline thread_local constinit Spares spares_{};
};

}  // namespace tensor
