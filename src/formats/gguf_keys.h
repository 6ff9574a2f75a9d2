// Translates a Checkpoint's settings into a GGUF file's keys.
#pragma once

#include "base/json.h"
#include "formats/model_files.h"
#include "formats/settings.h"

namespace lodger {

// The keys that follow the architecture's name and a dot, and any that begin with "tokenizer.". Throws kUnsupported,
// by name, for a setting or a bias that llama.cpp would not take from them.
Json GgufKeysOf(const Checkpoint& checkpoint);

// An Architecture::to_gguf for the families whose heads, in llama.cpp, must add up to the hidden size.
void RefuseOwnHeadSize(Settings& config, Json& keys);

}  // namespace lodger
