// Picks the next token. The steps come in Transformers' order: bias, penalties, constraint, temperature, top-k, top-p,
// min-p.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "chat/request.h"
#include "runtime/constraint.h"
#include "runtime/scores.h"

namespace lodger {

// For each token that penalties apply to, how often the reply has it: 0 if only the prompt does.
using TokenCounts = std::unordered_map<int32_t, int32_t>;

// From 0 up to but not including 1. It depends on nothing else, so no batch or cache can change a draw.
double UniformDraw(int64_t seed, int32_t position);

inline bool HasPenalty(const SamplingOptions& options) {
  return options.repeat_penalty != 1 || options.presence_penalty != 0 || options.frequency_penalty != 0;
}

// How many of a row's best values SampleBest should be given, or 0 if they would seldom do.
int32_t BestValuesFor(const SamplingOptions& options, bool constrained);

// Holds only buffers, so one serves all the sequences of a thread.
class Sampler {
 public:
  // `draw` is a UniformDraw. Ties go to the lower id.
  int32_t Sample(std::span<const float> logits, const SamplingOptions& options, const TokenCounts& counts, double draw,
                 Constraint* constraint = nullptr);
  // The token that Sample would give, from Executable::Best of the row, or nothing if those values cannot prove it.
  std::optional<int32_t> SampleBest(std::span<const Candidate> best, int32_t vocabulary, const SamplingOptions& options,
                                    const TokenCounts& counts, double draw, Constraint* constraint = nullptr);
  // What Sample would give if the row had no other values. For a guess, which need not be exact.
  int32_t SampleAmong(std::span<const Candidate> best, const SamplingOptions& options, const TokenCounts& counts,
                      double draw);

  // The log-probability of `token`, then those of the `top` likeliest. Valid until the next call.
  std::span<const Candidate> LogProbabilities(std::span<const float> logits, int32_t token, int32_t top);

 private:
  void Adjust(const SamplingOptions& options, const TokenCounts& counts);
  float AdjustBest(std::span<const Candidate> best, const SamplingOptions& options, const TokenCounts& counts);
  int32_t Draw(std::span<const float> scores, const SamplingOptions& options, double draw);
  int32_t DrawKnown(size_t row_size, const SamplingOptions& options, double draw);
  void KeepMass(double mass);

  Scores scores_;
  std::vector<float> adjusted_;
  std::vector<Candidate> known_;  // the best values, adjusted
  std::vector<float> known_row_;
  std::vector<Candidate> candidates_;
  std::vector<Candidate> borderline_;
  std::vector<double> bucket_mass_;
};

}  // namespace lodger
