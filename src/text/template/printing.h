// Values as text: Python's str, repr and json.dumps.
//
// A string's characters keep their origin, escaped or not. The quotes, brackets and commas that printing adds are
// never trusted, since the shape of the data chooses them.
#pragma once

#include "text/template/value.h"

namespace lodger::jinja {

void AppendString(Text& out, const Value& value);
Value ToString(Budget& budget, const Value& value);
// The value as markup, escaped for HTML unless it is markup already.
Value Escaped(Budget& budget, const Value& value);

void AppendRepr(Text& out, const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  Value indent;  // a string, or undefined for one line
  Value item_separator;
  Value key_separator;
};

void AppendJson(Text& out, const Value& value, const JsonStyle& style);

}  // namespace lodger::jinja
