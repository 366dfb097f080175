#include "tests/runtime/philox.h"
#include "tests/runtime/support.h"

namespace tensor::test {

TEST_CASE("the random words are cuRAND's", "[runtime][cuda]") {
  constexpr int kCount = 1002;
  require_cuda();
  const Tensor theirs = empty({kCount}, dtype(kLong).device(gpu()));
  const Tensor own = empty_like(theirs);
  for (const int64_t seed : {int64_t{0}, int64_t{-0x123456789ABCDEF}}) {
    for (const int64_t subsequence : {int64_t{3}, int64_t{5} << 40}) {
      const Generator generator(seed);
      generator.set_offset(subsequence);
      write_curand_words(seed, subsequence, 0, kCount, theirs.data_ptr<int64_t>());
      // The whole range of int64 starts at its least, so these are the words with the top bit flipped.
      const Tensor whole =
          empty({kCount / 2}, theirs.options()).random_(INT64_MIN, std::nullopt, generator) ^ INT64_MIN;
      CHECK(equal(stack({whole, whole.bitwise_right_shift(32)}, 1).view({-1}) & UINT32_MAX, theirs));

      // A kernel that is replayed finds its seed and offset in device memory. Here the counter also carries.
      constexpr uint64_t kFar = (uint64_t{1} << 34) - 501;
      const Tensor base = tensor({seed, subsequence - 2}, theirs.options());
      write_curand_words(seed, subsequence, kFar, kCount, theirs.data_ptr<int64_t>());
      write_own_words(base.data_ptr(), 2, kFar, kCount, own.data_ptr<int64_t>());
      CHECK(equal(own, theirs));
    }
  }
}

TEST_CASE("drawing, sampling and sorting never wait", "[runtime][cuda]") {
  twice([](int /*round*/) {
    const Tensor settings = ones({4}, dtype(kInt).device(gpu()));
    std::vector<Tensor> draws;
    {
      const cuda::NoWaitGuard guard;
      for (const int64_t length : {100, 40000}) {
        const Tensor weights = rand({4, length}, dtype(kDouble).device(gpu()));
        draws.push_back(multinomial(weights, 1));
        draws.push_back(multinomial(weights, 50));
        draws.push_back(multinomial(bernoulli(weights), 50, true));
        draws.push_back(sample_logits(normal(weights, weights), settings, settings * 9, 0.9, settings, settings));
        draws.push_back(randperm(length, gpu()));
        draws.push_back(weights.argsort());
        draws.push_back(std::get<1>(weights.mode()));
      }
    }
    for (const Tensor& positions : draws) CHECK(((positions >= 0) & (positions < 40000)).all().item<bool>());
  });
}

}  // namespace tensor::test
