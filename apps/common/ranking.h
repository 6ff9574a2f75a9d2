#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

namespace lodger::app {

// The indexes of the scores, from the highest. Equal ones keep their order.
inline std::vector<size_t> BestFirst(std::span<const float> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
  return order;
}

}  // namespace lodger::app
