#pragma once

#include <cstdint>

namespace tensor::test {

/// Queues a kernel that writes the first `count` words of `curand_init(seed, subsequence, offset, &state)`.
void write_curand_words(uint64_t seed, uint64_t subsequence, uint64_t offset, int count, int64_t* words);

/// The same for the library's words from `offset` on, with `base` as a seed and a subsequence in device memory.
void write_own_words(const void* base, uint64_t further, uint64_t offset, int count, int64_t* words);

}  // namespace tensor::test
