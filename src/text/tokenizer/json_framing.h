// The "post_processor" of tokenizer.json.
#pragma once

#include <cstdint>

#include "base/json.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger::tokenizer {

// Sets `single` and `pair`.
void ReadFramings(const Json& tokenizer, int32_t token_count, SpecialTokens& special);

}  // namespace lodger::tokenizer
