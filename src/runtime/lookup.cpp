#include "runtime/lookup.h"

#include <algorithm>
#include <bit>

namespace lodger {
namespace {

// The least strength of each kind of match, and how often SmolLM2-360M went on as such a match said.
constexpr std::array<int32_t, 8> kLeastStrengths = {0, 1, 2, 3, 4, 6, 10, 20};
constexpr std::array<float, 8> kMatchPriors = {0.1F, 0.22F, 0.47F, 0.64F, 0.78F, 0.85F, 0.9F, 0.95F};

constexpr int32_t kLongestCompared = 24;
constexpr int32_t kPlacesOfAChain = 16;
constexpr size_t kLeastChains = 1024;

// After an edit of a few tokens, a copy is likely to resume a little further on.
constexpr int32_t kStrengthOfACopy = 4;
constexpr int32_t kLongestEdit = 8;
constexpr int32_t kLongestSkip = 12;
constexpr int32_t kResumingBonus = 2;

size_t KindOfMatch(int32_t strength) {
  return static_cast<size_t>(std::ranges::upper_bound(kLeastStrengths, strength) - kLeastStrengths.begin()) - 1;
}

size_t ChainOf(std::span<const int32_t> key, size_t chains) {
  uint64_t hash = 0;
  for (const int32_t token : key) hash = (hash + static_cast<uint32_t>(token) + 1) * 0x9e3779b97f4a7c15U;
  return (hash >> 32) & (chains - 1);
}

}  // namespace

Lookup::Lookup() : rates_(HitRatesFrom(kMatchPriors)) {}

void Lookup::Index(std::span<const int32_t> tokens, int32_t place) {
  for (size_t i = 0; i < chains_.size(); ++i) {
    if (place < kKeyLengths[i]) continue;
    auto& [first, next] = chains_[i];
    int32_t& head = first[ChainOf(tokens.subspan(place - kKeyLengths[i], kKeyLengths[i]), first.size())];
    next[place] = head;
    head = place;
  }
}

void Lookup::Read(std::span<const int32_t> tokens, int32_t prompt) {
  if (tokens.size() > chains_.back().next.size()) {
    const size_t room = std::max(kLeastChains, std::bit_ceil(tokens.size()));
    for (auto& [first, next] : chains_) {
      first.assign(room, 0);
      next.resize(room);
    }
    for (int32_t place = 0; place < read_; ++place) Index(tokens, place);
  }
  while (read_ < std::ssize(tokens)) {
    ++since_copy_;
    if (match_.place > 0) Learn(tokens[match_.place] == tokens[read_]);
    Index(tokens, read_++);
    if (read_ > prompt) match_ = Search(tokens.first(read_));
  }
}

void Lookup::Learn(bool hit) {
  rates_[KindOfMatch(match_.strength)].Record(hit);
  if (!hit || match_.strength + 1 < kStrengthOfACopy) return;
  copied_to_ = match_.place + 1;
  since_copy_ = 0;
}

Lookup::Match Lookup::Search(std::span<const int32_t> tokens) const {
  const auto size = static_cast<int32_t>(tokens.size());
  const bool copying = since_copy_ <= kLongestEdit;
  Match best;
  bool disputed = false;
  const auto consider = [&](int32_t place) {
    int32_t length = 0;
    while (length < std::min(place, kLongestCompared) && tokens[place - 1 - length] == tokens[size - 1 - length]) {
      ++length;
    }
    if (length == 0) return;
    const bool resumes = copying && place >= copied_to_ && place <= copied_to_ + kLongestSkip;
    const int32_t strength = length + (resumes ? kResumingBonus : 0);
    if (strength == best.strength) disputed = disputed || tokens[place] != tokens[best.place];
    if (strength <= best.strength) return;
    best = {place, strength};
    disputed = false;
  };
  for (int32_t place = copied_to_; copying && place <= std::min(copied_to_ + kLongestSkip, size - 1); ++place) {
    consider(place);
  }
  for (size_t i = 0; i < chains_.size(); ++i) {
    if (size < kKeyLengths[i]) continue;
    const auto& [first, next] = chains_[i];
    int32_t place = first[ChainOf(tokens.last(kKeyLengths[i]), first.size())];
    for (int32_t tried = 0; place > 0 && tried < kPlacesOfAChain; ++tried, place = next[place]) consider(place);
  }
  if (disputed) best.strength /= 2;
  return best;
}

void Lookup::Continue(std::span<const int32_t> tokens, int32_t most, std::vector<Guess>& guesses) const {
  guesses.clear();
  if (match_.place == 0) return;
  // A passage that runs into the present repeats.
  const std::span<const int32_t> passage = tokens.subspan(match_.place);
  for (int32_t i = 0; i < most; ++i) {
    guesses.push_back({passage[i % passage.size()], rates_[KindOfMatch(match_.strength + i)].value()});
  }
}

}  // namespace lodger
