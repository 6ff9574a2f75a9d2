// A token with its score.
#pragma once

#include <cstdint>

namespace lodger {

struct Candidate {
  float value;
  int32_t id;
};

// The greater value goes first, and of equal ones the lower id.
constexpr bool RanksBefore(Candidate a, Candidate b) { return a.value != b.value ? a.value > b.value : a.id < b.id; }

}  // namespace lodger
