#include "runtime/scores.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numbers>

#include "base/checked.h"
#include "quant/lanes.h"

namespace lodger {
namespace {

// Four lanes are what every CPU that we build for has, without a check at run time.
using lanes::Floats;
using lanes::kRounder;
using lanes::Load;
using lanes::Max;
using Bits = uint32_t __attribute__((vector_size(16)));

constexpr size_t kLanes = 4;
constexpr size_t kBlock = 64;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLowestExponent = -50;

// 2^x for x <= 0. The polynomial is a minimax fit on [-0.5, 0.5], with a relative error under 3e-7.
Floats Exp2(Floats x) {
  const Floats rounded = x + kRounder;
  const Floats rest = x - (rounded - kRounder);
  const Floats square = rest * rest;
  const Floats high = (rest * 0.055507336F + 0.24022242F) + square * (rest * 0.0013264723F + 0.009671513F);
  const Floats power = (rest * 0.693147F + 1) + square * high;
  const Bits scaled = std::bit_cast<Bits>(power) + (std::bit_cast<Bits>(rounded) << 23);
  return std::bit_cast<Floats>(scaled & std::bit_cast<Bits>(x >= kLowestExponent));
}

// Turns a difference of scores into a power of two. The cap keeps the best score's exponent at 0 rather than NaN.
float ScaleOf(double temperature) { return static_cast<float>(std::min(std::numbers::log2e / temperature, 1e30)); }

// Calls visit(index, scores) with kBlock scores at a time; the last block is filled up with -infinity.
template <class Visit>
void ForEachBlock(std::span<const float> row, Visit visit) {
  const size_t whole = row.size() / kBlock;
  for (size_t block = 0; block < whole; ++block) visit(block, row.data() + block * kBlock);
  if (row.size() % kBlock == 0) return;
  std::array<float, kBlock> last;
  std::fill(std::copy(row.data() + whole * kBlock, row.data() + row.size(), last.begin()), last.end(), -kInfinity);
  visit(whole, last.data());
}

}  // namespace

void Scores::Scan(std::span<const float> row) {
  row_ = row;
  block_best_.resize(DivideUp(row.size(), kBlock));
  Bits broken = {};
  float top = -kInfinity;
  size_t top_block = 0;
  ForEachBlock(row, [&](size_t block, const float* scores) {
    std::array<Floats, 4> best;
#pragma GCC unroll 16
    for (size_t i = 0; i < kBlock / kLanes; ++i) {
      const Floats next = Load<Floats>(scores + i * kLanes);
      best[i % 4] = i < 4 ? next : Max(best[i % 4], next);
      broken |= std::bit_cast<Bits>(next != next);  // NOLINT(misc-redundant-expression): true for NaN
    }
    const Floats four = Max(Max(best[0], best[1]), Max(best[2], best[3]));
    const float value = std::max(std::max(four[0], four[1]), std::max(four[2], four[3]));
    block_best_[block] = value;
    if (value > top) {
      top = value;
      top_block = block;
    }
  });
  if ((broken[0] | broken[1] | broken[2] | broken[3]) != 0 || top == kInfinity || top == -kInfinity) {
    Fail(ErrorCode::kBadModel,
         "The model computed logits that are NaN or infinite. Its weights may be damaged; download it again.");
  }
  const float* first = std::find(row.data() + top_block * kBlock, row.data() + row.size(), top);
  best_ = {top, static_cast<int32_t>(first - row.data())};
}

void Scores::Top(size_t count, std::vector<Candidate>& top, float floor) const {
  constexpr auto kOrder = [](Candidate a, Candidate b) { return RanksBefore(a, b); };
  top.clear();
  count = std::min(count, row_.size());
  if (count == 0) return;
  // At least `count` scores reach the count-th best of the blocks' maxima.
  if (count <= block_best_.size()) {
    for (const float value : block_best_) top.push_back({value, 0});
    const auto last = top.begin() + static_cast<ptrdiff_t>(count - 1);
    std::nth_element(top.begin(), last, top.end(), kOrder);
    floor = std::max(floor, last->value);
    top.clear();
  }
  for (size_t block = 0; block < block_best_.size(); ++block) {
    if (block_best_[block] < floor) continue;
    for (size_t id = block * kBlock; id < std::min(row_.size(), (block + 1) * kBlock); ++id) {
      if (row_[id] >= floor) top.push_back({row_[id], static_cast<int32_t>(id)});
    }
  }
  if (count < top.size()) {
    std::nth_element(top.begin(), top.begin() + static_cast<ptrdiff_t>(count - 1), top.end(), kOrder);
    top.resize(count);
  }
  std::sort(top.begin(), top.end(), kOrder);
}

double Scores::Weigh(std::span<Candidate> candidates, double temperature) const {
  const float scale = ScaleOf(temperature);
  double total = 0;
  for (Candidate& candidate : candidates) {
    candidate.value = Exp2(Floats{(candidate.value - best_.value) * scale})[0];
    total += candidate.value;
  }
  return total;
}

double Scores::WeighAll(double temperature) {
  const float scale = ScaleOf(temperature);
  const float best = best_.value;
  weights_.resize(block_best_.size() * kBlock);
  block_weight_.assign(block_best_.size(), 0);
  double total = 0;
  ForEachBlock(row_, [&](size_t block, const float* scores) {
    if ((block_best_[block] - best) * scale < kLowestExponent) return;
    float* weights = &weights_[block * kBlock];
    Floats sum = {};
#pragma GCC unroll 4
    for (size_t i = 0; i < kBlock; i += kLanes) {
      const Floats next = Exp2((Load<Floats>(scores + i) - best) * scale);
      lanes::Store(weights + i, next);
      sum += next;
    }
    block_weight_[block] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
    total += block_weight_[block];
  });
  return total;
}

void Scores::AtLeast(float floor, std::vector<Candidate>& candidates) const {
  floor = std::max(floor, std::numeric_limits<float>::min());
  candidates.clear();
  std::array<Candidate, kBlock> found;
  for (size_t block = 0; block < block_weight_.size(); ++block) {
    if (block_weight_[block] < floor) continue;
    size_t count = 0;
    for (size_t id = block * kBlock; id < (block + 1) * kBlock; ++id) {
      found[count] = {weights_[id], static_cast<int32_t>(id)};
      count += weights_[id] >= floor ? 1 : 0;
    }
    candidates.insert(candidates.end(), found.data(), found.data() + count);
  }
}

int32_t Scores::Locate(double point) const {
  for (size_t block = 0; block < block_weight_.size(); ++block) {
    if (point >= block_weight_[block]) {
      point -= block_weight_[block];
      continue;
    }
    for (size_t id = block * kBlock; id < (block + 1) * kBlock; ++id) {
      if (point < weights_[id]) return static_cast<int32_t>(id);
      point -= weights_[id];
    }
    break;
  }
  return best_.id;  // the point fell in what rounding added to a sum
}

}  // namespace lodger
