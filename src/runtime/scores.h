// Passes over a row of scores as long as the vocabulary. Each works on blocks, and skips those whose best score cannot
// matter. Sums have one fixed order and no math library is called, so the bits are the same everywhere.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "backend/candidate.h"

namespace lodger {

// Its buffers are reused from row to row. A token's weight is exp((score - best score) / temperature), or 0 where that
// is below 2^-50.
class Scores {
 public:
  // `row` must stay as it is while the other calls are used. Throws kBadModel if it has a NaN or no finite maximum.
  void Scan(std::span<const float> row);

  Candidate best() const { return best_; }
  // The `count` best scores, in rank order, of those that are at least `floor`.
  void Top(size_t count, std::vector<Candidate>& top, float floor = -std::numeric_limits<float>::infinity()) const;

  // Turns the candidates' scores into weights, and gives their sum.
  double Weigh(std::span<Candidate> candidates, double temperature) const;
  // Weighs every token, and gives the sum.
  double WeighAll(double temperature);
  // After WeighAll: the weights that are above 0 and at least `floor`, by id.
  void AtLeast(float floor, std::vector<Candidate>& candidates) const;
  // After WeighAll: the token at which the running sum of weights passes `point`.
  int32_t Locate(double point) const;

 private:
  std::span<const float> row_;
  Candidate best_{};
  std::vector<float> block_best_;
  std::vector<float> weights_;  // unset in a block whose weight is 0
  std::vector<float> block_weight_;
};

}  // namespace lodger
