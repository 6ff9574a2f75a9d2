// GBNF, the notation of llama.cpp's grammars.
#pragma once

#include <string_view>

#include "text/grammar/rules.h"

namespace lodger::grammar {

// Adds the rules of `text`, and returns the one named "root". Errors name the line and the column.
Rule ReadGbnf(Grammar& grammar, std::string_view text);

}  // namespace lodger::grammar
