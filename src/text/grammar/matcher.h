// Follows one reply through a grammar, and says which tokens may come next.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "text/grammar/automaton.h"

namespace lodger::grammar {

// For one thread at a time. A call that is not const may throw kLimit, after which the matcher is of no more use.
class Matcher {
 public:
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  explicit Matcher(std::shared_ptr<const Grammar> grammar);

  // Bit id % 32 of word id / 32, valid until the next call. End tokens are not in it: allow them just when CanEnd().
  // It is empty only if MustEnd().
  std::span<const uint32_t> Mask();
  // As the mask says, but far cheaper for a few tokens. False for an id outside the vocabulary.
  bool Allows(int32_t token) { return After(token) != kDeadState; }
  // The token must be allowed.
  void Advance(int32_t token);

  // These two look ahead, and leave the matcher where it is. They stop short where the grammar is costly to follow.
  // How many of `tokens` may come next, one after another.
  size_t CountAllowed(std::span<const int32_t> tokens);
  // Up to `most` bytes that any text which comes next begins with. None if the reply may end here.
  std::string Forced(size_t most);

  const TokenTrie& trie() const { return grammar_->trie(); }
  bool CanEnd() const { return automaton_->CanEnd(state_); }
  bool MustEnd() const { return automaton_->MustEnd(state_); }

 private:
  struct KeptMask {
    State state = kUnknownState;
    uint64_t last_use = 0;
    std::vector<uint32_t> words;
  };

  void StartCall();
  State After(int32_t token);
  State After(State state, int32_t token);
  size_t Compute(State state);
  size_t Walk(std::span<const TokenTrie::Node> nodes, State state);

  std::shared_ptr<const Grammar> grammar_;
  std::unique_ptr<Automaton> automaton_;
  State state_;
  std::vector<uint32_t> mask_;  // with room for the bit that nodes without a token set
  std::vector<KeptMask> kept_;
  uint64_t clock_ = 0;
};

}  // namespace lodger::grammar
