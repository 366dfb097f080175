// One histogram of a row gives the counts and masses of its bins. Each search then sorts only the bin that it ends in.

#include <vector>

#include "src/cpu/backend.h"
#include "src/cpu/entries.h"
#include "src/cpu/parallel.h"
#include "src/cpu/random_kernels.h"

namespace tensor::cpu {
namespace {

using math::Tally;

/// A thread's working memory, for one row after another.
class TokenSampler {
 public:
  TokenSampler(const Site& site, const TokenCall& call)
      : site_(site),
        call_(call),
        length_(call.rows.length),
        widened_(call.dtype == kFloat ? 0 : length_),
        keys_(length_),
        masses_(length_),
        bins_(std::clamp<int64_t>(length_ / kTokensPerBin, 2, kMostBins)) {}

  int64_t draw(int64_t row) {
    const math::TokenRule rule = call_.rows.rule(row);
    throw_if_fault(site_.op, rule.check());
    const float* logits = read(row);
    // The keys of a descending sort.
    const auto [top, bottom] = find_extreme_keys();
    const auto peak = math::bit_cast<float>(kDescending.element_of<uint32_t>(top));
    throw_if_fault(site_.op, math::check_peak(peak, row));
    if (rule.is_greedy()) return std::ranges::find(keys_, top) - keys_.begin();

    const math::TokenMasses mass_of(peak, rule.temperature, length_);
    kernels().random().weigh_tokens(mass_of, logits, length_, masses_.data());
    Tally kept = fill_bins(top, std::min(bottom, kDescending.key_of(math::bit_cast<uint32_t>(mass_of.cutoff()))));
    if (rule.top_k > 0 && std::cmp_less(rule.top_k, kept.count)) kept = find(&Tally::count, rule.top_k - 1).through;
    if (rule.top_p < 1) kept = find(&Tally::mass, rule.last_unit(kept.mass)).through;
    return find(&Tally::mass, call_.rows.drawn_unit(row, kept.mass)).position;
  }

 private:
  static constexpr int64_t kTokensPerBin = 8;
  static constexpr int64_t kMostBins = 8192;
  static constexpr math::Ordering kDescending{kFloat, /*descending=*/true};

  struct Found {
    int64_t position;
    Tally through;
  };

  const float* read(int64_t row) {
    const char* logits = call_.rows.logits + row * call_.rows.row_stride;
    if (call_.dtype != kFloat) {
      kernels().convert(kFloat, call_.dtype)(widened_.data(), logits, length_);
      logits = reinterpret_cast<const char*>(widened_.data());
    }
    std::memcpy(keys_.data(), logits, length_ * sizeof(float));
    kDescending.to_keys<uint32_t>(keys_);
    return reinterpret_cast<const float*>(logits);
  }

  std::pair<uint32_t, uint32_t> find_extreme_keys() const {
    uint32_t least = UINT32_MAX;
    uint32_t greatest = 0;
    for (const uint32_t key : keys_) {
      least = std::min(least, key);
      greatest = std::max(greatest, key);
    }
    return {least, greatest};
  }

  /// Returns the tally of all the keys from `top` to `bottom`.
  Tally fill_bins(uint32_t top, uint32_t bottom) {
    top_ = top;
    span_ = bottom - top;
    for (shift_ = 0; span_ >> shift_ >= bins_.size();) ++shift_;
    std::ranges::fill(bins_, Tally{});
    for (int64_t i = 0; i < length_; ++i) {
      if (keys_[i] - top <= span_) bins_[(keys_[i] - top) >> shift_] += {1, masses_[i]};
    }
    Tally all{};
    for (const Tally& bin : bins_) all += bin;
    return all;
  }

  Found find(uint64_t Tally::* measure, uint64_t unit) {
    Tally through{};
    uint32_t bin = 0;
    for (; through.*measure + bins_[bin].*measure <= unit; ++bin) through += bins_[bin];
    const uint32_t first = top_ + (bin << shift_);
    const uint32_t span = std::min((1U << shift_) - 1, top_ + span_ - first);
    entries_.clear();
    for (int64_t i = 0; i < length_; ++i) {
      if (keys_[i] - first <= span) entries_.push_back(uint64_t{keys_[i]} << 32 | static_cast<uint64_t>(i));
    }
    order_ranks(std::span(entries_), 0, entries_.size());
    for (size_t rank = 0;; ++rank) {
      const auto position = static_cast<uint32_t>(entries_[rank]);
      through += {1, masses_[position]};
      if (through.*measure > unit) return {position, through};
    }
  }

  const Site& site_;
  const TokenCall& call_;
  int64_t length_;
  std::vector<float> widened_;
  std::vector<uint32_t> keys_;
  std::vector<uint64_t> masses_;
  std::vector<Tally> bins_;
  std::vector<uint64_t> entries_;
  uint32_t top_ = 0;
  uint32_t span_ = 0;
  int shift_ = 0;
};

}  // namespace

void CpuBackend::sample_tokens(const Site& site, const TokenCall& call) {
  constexpr int64_t kCostOfToken = 8;
  parallel_for(call.rows.rows, call.rows.rows * call.rows.length * kCostOfToken, [&](int64_t first, int64_t last) {
    TokenSampler sampler(site, call);
    for (int64_t row = first; row < last; ++row) call.rows.output[row] = sampler.draw(row);
  });
}

}  // namespace tensor::cpu
