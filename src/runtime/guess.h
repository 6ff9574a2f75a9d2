// A token that is guessed ahead of the model, and how its chance is learnt.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace lodger {

struct Guess {
  int32_t token;
  float chance;  // that it is right, if the guesses before it are
};

// How often guesses of one kind have lately been right.
class HitRate {
 public:
  HitRate() = default;
  explicit HitRate(float prior) : value_(prior) {}

  float value() const { return value_; }
  void Record(bool hit) {
    weight_ = std::min(weight_ + 1, kMemory);
    value_ += ((hit ? 1.F : 0.F) - value_) / weight_;
  }
  void MoveTowards(float value, float share) { value_ += (value - value_) * share; }

 private:
  static constexpr float kPriorWeight = 8;  // both in guesses
  static constexpr float kMemory = 40;

  float value_ = 0;
  float weight_ = kPriorWeight;
};

template <size_t Kinds>
std::array<HitRate, Kinds> HitRatesFrom(const std::array<float, Kinds>& priors) {
  std::array<HitRate, Kinds> rates;
  std::ranges::transform(priors, rates.begin(), [](float prior) { return HitRate(prior); });
  return rates;
}

// One source's latest guesses for a reply. They are scored when the true tokens come, whether or not they were tried.
template <size_t Kinds>
class ScoredGuesses {
 public:
  ScoredGuesses(const std::array<float, Kinds>& priors, float overall)
      : rates_(HitRatesFrom(priors)), overall_(overall) {}

  std::span<const Guess> guesses() const { return guesses_; }
  HitRate& overall() { return overall_; }

  // Scores the guesses against the reply's `tokens`, and makes way for those that follow them.
  void Restart(std::span<const int32_t> tokens) {
    for (size_t i = 0; i < guesses_.size() && position_ + i < tokens.size(); ++i) {
      const bool hit = guesses_[i].token == tokens[position_ + i];
      rates_[kinds_[i]].Record(hit);
      overall_.Record(hit);
      if (!hit) break;
    }
    guesses_.clear();
    kinds_.clear();
    position_ = tokens.size();
  }
  void Add(int32_t token, size_t kind) {
    kinds_.resize(guesses_.size() + 1, kind);
    guesses_.push_back({token, rates_[kind].value()});
  }

 private:
  std::array<HitRate, Kinds> rates_;
  HitRate overall_;
  std::vector<Guess> guesses_;
  std::vector<size_t> kinds_;
  size_t position_ = 0;
};

}  // namespace lodger
