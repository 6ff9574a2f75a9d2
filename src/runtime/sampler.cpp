#include "runtime/sampler.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/exact_math.h"

namespace lodger {
namespace {

// SplitMix64's output for a counter.
uint64_t Mix(uint64_t state, uint64_t counter) {
  uint64_t bits = state + (counter + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

// How far a weight lies below 1, in float steps: an integer in the reverse order of the weights.
uint32_t DepthOf(float weight) { return std::bit_cast<uint32_t>(1.F) - std::bit_cast<uint32_t>(weight); }

}  // namespace

double UniformDraw(int64_t seed, int32_t position) {
  return static_cast<double>(Mix(Mix(static_cast<uint64_t>(seed), 0), position) >> 11) * 0x1p-53;
}

std::span<const float> Sampler::Adjust(std::span<const float> logits, const SamplingOptions& options,
                                       const TokenCounts& counts) {
  if (options.logit_bias.empty() && counts.empty()) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [id, bias] : options.logit_bias) adjusted_[id] += bias;
  const auto repeat = static_cast<float>(options.repeat_penalty);
  for (const auto& [id, count] : counts) {
    float& score = adjusted_[id];
    score = score < 0 ? score * repeat : score / repeat;
    if (count > 0) score -= static_cast<float>(options.presence_penalty + options.frequency_penalty * count);
  }
  return adjusted_;
}

// Keeps the fewest heaviest candidates that weigh `mass` together, and at least one. A histogram finds the few that lie
// near the cut, and only those are sorted.
void Sampler::KeepMass(double mass) {
  constexpr int kBucketBits = 11;
  uint32_t deepest = 0;
  for (const Candidate& candidate : candidates_) deepest = std::max(deepest, DepthOf(candidate.value));
  const int shift = std::max(0, static_cast<int>(std::bit_width(deepest)) - kBucketBits);
  bucket_mass_.assign((deepest >> shift) + 1, 0);
  for (const Candidate& candidate : candidates_) bucket_mass_[DepthOf(candidate.value) >> shift] += candidate.value;

  double kept = 0;
  uint32_t cut = 0;
  while (cut + 1 < bucket_mass_.size() && kept + bucket_mass_[cut] < mass) kept += bucket_mass_[cut++];

  borderline_.clear();
  size_t count = 0;
  for (const Candidate candidate : candidates_) {
    const uint32_t bucket = DepthOf(candidate.value) >> shift;
    if (bucket == cut) borderline_.push_back(candidate);
    candidates_[count] = candidate;
    count += bucket < cut ? 1 : 0;
  }
  candidates_.resize(count);
  std::sort(borderline_.begin(), borderline_.end(), RanksBefore);
  for (const Candidate& candidate : borderline_) {
    candidates_.push_back(candidate);
    kept += candidate.value;
    if (kept >= mass) break;
  }
}

int32_t Sampler::Sample(std::span<const float> logits, const SamplingOptions& options, const TokenCounts& counts,
                        double draw, Constraint* constraint) {
  std::span<const float> scores = Adjust(logits, options, counts);
  if (constraint != nullptr) {
    if (options.temperature == 0) {  // the best token is mostly allowed, which is far quicker to ask than for a mask
      scores_.Scan(scores);
      if (constraint->Allows(scores_.best().id)) return scores_.best().id;
    }
    if (scores.data() != adjusted_.data()) adjusted_.assign(scores.begin(), scores.end());
    constraint->Restrict(adjusted_);
    scores = adjusted_;
  }
  scores_.Scan(scores);
  if (options.temperature == 0) return scores_.best().id;

  // Top-p and min-p each keep a run of the best tokens, and the best weighs 1, so they can be applied in any order.
  const auto min_weight = static_cast<float>(options.min_p);
  double total = 0;
  if (options.top_k > 0 && static_cast<size_t>(options.top_k) < logits.size()) {
    scores_.Top(options.top_k, candidates_, std::numeric_limits<float>::lowest());
    total = scores_.Weigh(candidates_, options.temperature);
    std::erase_if(candidates_, [&](Candidate candidate) { return candidate.value < min_weight; });
  } else {
    total = scores_.WeighAll(options.temperature);
    if (options.top_p == 1 && options.min_p == 0) return scores_.Locate(draw * total);
    // All the tokens that weigh less than this cannot make up the share that top-p drops.
    const double negligible = (1 - options.top_p) * total / static_cast<double>(logits.size());
    scores_.AtLeast(std::max(min_weight, std::min(static_cast<float>(negligible), 1.F)), candidates_);
  }
  if (options.top_p < 1) KeepMass(options.top_p * total);

  double kept = 0;
  for (const Candidate& candidate : candidates_) kept += candidate.value;
  double point = draw * kept;
  for (const Candidate& candidate : candidates_) {
    if (point < candidate.value) return candidate.id;
    point -= candidate.value;
  }
  return scores_.best().id;
}

std::span<const Candidate> Sampler::LogProbabilities(std::span<const float> logits, int32_t token, int32_t top) {
  scores_.Scan(logits);
  const double log_total = exact::Log(scores_.WeighAll(1));
  scores_.Top(top, candidates_);
  candidates_.insert(candidates_.begin(), {logits[token], token});
  for (Candidate& candidate : candidates_) {
    candidate.value = static_cast<float>(static_cast<double>(candidate.value) - scores_.best().value - log_total);
  }
  return candidates_;
}

}  // namespace lodger
