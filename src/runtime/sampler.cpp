#include "runtime/sampler.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "backend/backend.h"
#include "base/exact_math.h"

namespace lodger {
namespace {

constexpr float kNoScore = -std::numeric_limits<float>::infinity();

// Whether the tokens that min-p drops have no say. Top-p would need their weight.
bool MinPDecides(const SamplingOptions& options) { return options.top_p == 1 && options.min_p >= 1e-9; }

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

int32_t BestValuesFor(const SamplingOptions& options, bool constrained) {
  const int32_t needed = options.temperature == 0 ? 1 : options.top_k;
  if (needed == 0 || needed > kMaxBest) return MinPDecides(options) ? kMaxBest : 0;
  return constrained || HasPenalty(options) || !options.logit_bias.empty() ? kMaxBest : needed;
}

// Applies biases and penalties to `adjusted_`. None of them turns the order of one token's possible scores round.
void Sampler::Adjust(const SamplingOptions& options, const TokenCounts& counts) {
  for (const auto& [id, bias] : options.logit_bias) adjusted_[id] += bias;
  const auto repeat = static_cast<float>(options.repeat_penalty);
  for (const auto& [id, count] : counts) {
    float& score = adjusted_[id];
    score = score < 0 ? score * repeat : score / repeat;
    if (count > 0) score -= static_cast<float>(options.presence_penalty + options.frequency_penalty * count);
  }
}

// Fills `known_`, and gives the most that a bias or a penalty can make of a score that is not among the best.
float Sampler::AdjustBest(std::span<const Candidate> best, const SamplingOptions& options, const TokenCounts& counts) {
  known_.assign(best.begin(), best.end());
  if (options.logit_bias.empty() && counts.empty()) return kNoScore;
  const auto set = [&](size_t id, float score) {
    if (id >= adjusted_.size()) adjusted_.resize(id + 1);
    adjusted_[id] = score;
  };
  const auto for_each_adjusted = [&](const auto& visit) {
    for (const auto& bias : options.logit_bias) visit(bias.first);
    for (const auto& count : counts) visit(count.first);
  };
  for_each_adjusted([&](int32_t id) { set(id, best.back().value); });
  for (const Candidate& candidate : best) set(candidate.id, candidate.value);
  Adjust(options, counts);
  for (Candidate& candidate : known_) candidate.value = std::exchange(adjusted_[candidate.id], kNoScore);
  float ceiling = kNoScore;
  for_each_adjusted([&](int32_t id) { ceiling = std::max(ceiling, adjusted_[id]); });
  return ceiling;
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
  std::span<const float> scores = logits;
  if (!options.logit_bias.empty() || !counts.empty()) {
    adjusted_.assign(logits.begin(), logits.end());
    Adjust(options, counts);
    scores = adjusted_;
  }
  if (constraint != nullptr) {
    if (options.temperature == 0) {  // the best token is mostly allowed, which is far quicker to ask than for a mask
      scores_.Scan(scores);
      if (constraint->Allows(scores_.best().id)) return scores_.best().id;
    }
    if (scores.data() != adjusted_.data()) adjusted_.assign(scores.begin(), scores.end());
    constraint->Restrict(adjusted_);
    scores = adjusted_;
  }
  return Draw(scores, options, draw);
}

std::optional<int32_t> Sampler::SampleBest(std::span<const Candidate> best, int32_t vocabulary,
                                           const SamplingOptions& options, const TokenCounts& counts, double draw,
                                           Constraint* constraint) {
  const float floor = best.back().value;
  const float ceiling = AdjustBest(best, options, counts);
  // What is left ranks before every other token of the row.
  std::erase_if(known_, [&](Candidate candidate) { return candidate.value < floor || candidate.value <= ceiling; });
  std::ranges::sort(known_, RanksBefore);
  if (known_.empty() || known_.front().value == -kNoScore) return std::nullopt;

  const bool cuts_at_k = options.top_k > 0 && options.top_k < vocabulary;
  const size_t needed = options.temperature == 0 ? 1 : cuts_at_k ? options.top_k : vocabulary;
  size_t count = 0;
  for (size_t i = 0; i < known_.size() && count < needed; ++i) {
    if (constraint == nullptr || constraint->Allows(known_[i].id)) known_[count++] = known_[i];
  }
  known_.resize(count);
  if (count == 0) return std::nullopt;
  if (count < needed) {
    constexpr double kRoundingRoom = 0.01;
    const double gap = (static_cast<double>(std::max(floor, ceiling)) - known_.front().value) / options.temperature;
    if (!MinPDecides(options) || gap > exact::Log(options.min_p) - kRoundingRoom) return std::nullopt;
  }
  // Top-k sums in the order of rank, and only in a row that is longer than k.
  return DrawKnown(cuts_at_k ? static_cast<size_t>(options.top_k) + 1 : 0, options, draw);
}

int32_t Sampler::SampleAmong(std::span<const Candidate> best, const SamplingOptions& options, const TokenCounts& counts,
                             double draw) {
  AdjustBest(best, options, counts);
  return DrawKnown(options.top_k > 0 && options.top_k <= std::ssize(best) ? best.size() + 1 : 0, options, draw);
}

// In the order of their ids, the known scores make a short row in which ties and sums go as in the whole one.
int32_t Sampler::DrawKnown(size_t row_size, const SamplingOptions& options, double draw) {
  std::ranges::sort(known_, {}, &Candidate::id);
  known_row_.assign(std::max(row_size, known_.size()), kNoScore);
  std::ranges::transform(known_, known_row_.begin(), &Candidate::value);
  return known_[Draw(known_row_, options, draw)].id;
}

int32_t Sampler::Draw(std::span<const float> scores, const SamplingOptions& options, double draw) {
  scores_.Scan(scores);
  if (options.temperature == 0) return scores_.best().id;

  // Top-p and min-p each keep a run of the best tokens, and the best weighs 1, so they can be applied in any order.
  const auto min_weight = static_cast<float>(options.min_p);
  double total = 0;
  if (options.top_k > 0 && static_cast<size_t>(options.top_k) < scores.size()) {
    scores_.Top(options.top_k, candidates_, std::numeric_limits<float>::lowest());
    total = scores_.Weigh(candidates_, options.temperature);
    std::erase_if(candidates_, [&](Candidate candidate) { return candidate.value < min_weight; });
  } else {
    total = scores_.WeighAll(options.temperature);
    if (options.top_p == 1 && options.min_p == 0) return scores_.Locate(draw * total);
    // All the tokens that weigh less than this cannot make up the share that top-p drops.
    const double negligible = (1 - options.top_p) * total / static_cast<double>(scores.size());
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
