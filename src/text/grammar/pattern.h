// Regular expressions in ECMAScript's syntax, as JSON Schema has them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/character_classes.h"
#include "text/grammar/expressions.h"

namespace lodger::grammar {

// Where validators differ: what all of them accept, or what any does. A negation turns one into the other.
enum class Reading : uint8_t { kStrict, kLoose };
inline Reading Opposite(Reading reading) { return reading == Reading::kStrict ? Reading::kLoose : Reading::kStrict; }

class Pattern {
 public:
  // Throws with `subject` and the place: kInvalidArgument for bad syntax, kUnsupported for what cannot be enforced.
  Pattern(std::string_view text, std::string subject);

  Expr Whole(Expressions& expressions) const;                      // the texts that match from end to end
  Expr Anywhere(Expressions& expressions, Reading reading) const;  // the texts that hold a match
  size_t cost() const { return cost_; }                            // of reading it, in a Budget's steps

 private:
  class Reader;
  class Compiler;

  enum class Op : uint8_t { kClass, kSequence, kChoice, kRepeat, kStart, kEnd, kAhead, kNotAhead };

  struct Node {
    Op op;
    std::vector<uint32_t> parts;
    uint32_t min = 0;  // for kClass, the index in `classes_`
    uint32_t max = 0;
    bool asserts = false;  // it holds an anchor or a look-ahead
  };

  std::vector<Node> nodes_;  // the last is the root
  std::vector<CharacterClass> classes_;
  size_t cost_ = 0;
};

}  // namespace lodger::grammar
