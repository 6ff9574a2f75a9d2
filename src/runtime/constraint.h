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
  // These two look ahead. Once that has met a limit of the grammar's they give nothing, and the reply goes on.
  // How many of `tokens`, of which none is an end token, may come next.
  size_t CountAllowed(std::span<const int32_t> tokens);
  // The text that must come next, in the longest tokens, which are mostly those that a model would write.
  std::vector<int32_t> Forced();
  bool MustEnd() const { return matcher_.MustEnd(); }

 private:
  bool IsEnd(int32_t token) const;
  template <class Look>
  auto LookAhead(Look look) -> decltype(look());

  std::shared_ptr<const grammar::Grammar> grammar_;
  grammar::Matcher matcher_;
  std::vector<int32_t> taken_;  // by the matcher
  bool looks_ahead_ = true;
  std::vector<int32_t> end_tokens_;
  std::vector<uint32_t> mask_;
};

}  // namespace lodger
