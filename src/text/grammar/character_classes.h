// The classes of a pattern, such as \d and \p{Lu}.
#pragma once

#include <optional>
#include <string_view>

#include "text/grammar/char_set.h"

namespace lodger::grammar {

// Validators disagree: ECMAScript's \d is ASCII, while Python's and Rust's has every script's digits. A class keeps
// both meanings, so that output can be held to what is valid under either.
struct CharacterClass {
  CharSet ecma;
  CharSet python;

  static CharacterClass Exactly(const CharSet& set) { return {set, set}; }
  static CharacterClass Dot();
  static CharacterClass OfEscape(char letter);  // one of "dDsSwW"
  static std::optional<CharacterClass> OfProperty(std::string_view name);

  CharacterClass operator~() const { return {~ecma, ~python}; }
};

}  // namespace lodger::grammar
