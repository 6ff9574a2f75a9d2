// How a value is written. The default is JSON; some models write a tool's arguments otherwise.
#pragma once

#include <cstdint>
#include <optional>

namespace lodger::grammar {

struct Dialect {
  bool either_words = false;           // True, False and None as well as true, false and null
  bool single_quotes = false;          // a string may also be '...', with \' in place of \"
  bool bare_keys = false;              // {key:1}; a key that the schema does not declare is [A-Za-z_][A-Za-z0-9_-]*
  std::optional<int32_t> quote_token;  // a string is this token, its text with no escapes, and this token
  bool spaces = true;                  // whether white space may stand between the parts of a value
  bool sorted_keys = false;            // properties come in the order of Jinja's dictsort, not in the schema's

  bool operator==(const Dialect&) const = default;
};

}  // namespace lodger::grammar
