// Guesses that a text goes on as it did after an earlier passage that ended the same way.
//
// Each token costs a bounded search, so the cost is linear in the text. Every token of a reply also shows whether the
// search would have been right, so chances are learnt without spending a row.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/guess.h"

namespace lodger {

class Lookup {
 public:
  Lookup();

  // `tokens` begin with those of the last call. The first `prompt` of them are not the model's.
  void Read(std::span<const int32_t> tokens, int32_t prompt);
  // Up to `most` guesses at what follows the tokens that were last read.
  void Continue(std::span<const int32_t> tokens, int32_t most, std::vector<Guess>& guesses) const;

 private:
  static constexpr std::array<int32_t, 3> kKeyLengths = {4, 2, 1};

  // For one length of key, the places that follow keys of the same hash, latest first. A list ends with 0.
  struct Chains {
    std::vector<int32_t> first;
    std::vector<int32_t> next;
  };
  struct Match {
    int32_t place = 0;     // of the token that followed it; 0 for no match
    int32_t strength = 0;  // its length, more if it resumes a copy, and less if another goes on differently
  };

  void Index(std::span<const int32_t> tokens, int32_t place);
  Match Search(std::span<const int32_t> tokens) const;
  void Learn(bool hit);

  std::array<Chains, kKeyLengths.size()> chains_;
  int32_t read_ = 0;
  Match match_;
  int32_t copied_to_ = 0;  // where the latest long match had come to
  int32_t since_copy_ = INT32_MAX / 2;
  std::array<HitRate, 8> rates_;  // by strength
};

}  // namespace lodger
