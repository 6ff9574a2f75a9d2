// Which tokens a reply may go on with: those of its grammar, and the end tokens just when the grammar may end.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "text/grammar/matcher.h"

namespace lodger {

class Constraint {
 public:
  Constraint(std::shared_ptr<const grammar::Grammar> grammar, std::vector<int32_t> end_tokens);

  bool Allows(int32_t token);
  // Sets the score of every other token to -infinity.
  void Restrict(std::span<float> scores);
  // The token must be allowed.
  void Advance(int32_t token);
  // How many of `tokens`, of which none is an end token, may come next.
  size_t CountAllowed(std::span<const int32_t> tokens) { return matcher_.CountAllowed(tokens); }
  // The text that must come next, in the longest tokens, which are mostly those that a model would write.
  std::vector<int32_t> Forced();
  bool MustEnd() const { return matcher_.MustEnd(); }

 private:
  bool IsEnd(int32_t token) const;

  grammar::Matcher matcher_;
  std::vector<int32_t> end_tokens_;
  std::vector<uint32_t> mask_;
};

}  // namespace lodger
