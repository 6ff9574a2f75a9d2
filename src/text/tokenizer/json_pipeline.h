// The "normalizer", "pre_tokenizer" and "decoder" of tokenizer.json.
#pragma once

#include <string_view>

#include "base/json.h"
#include "text/tokenizer/pipeline_tokenizer.h"

namespace lodger::tokenizer {

// The most steps in a "Sequence".
inline constexpr size_t kMaxSteps = 64;

Pipeline ReadPipeline(const Json& tokenizer);

// As Json's getters do, these throw kInvalidArgument, naming the key.
const Json& Required(const Json& object, std::string_view key);
bool Flag(const Json& object, std::string_view key, bool fallback = false);
std::string_view TypeOf(const Json& object);

// The steps of a "Sequence", which lists them under `key`, with nested ones spread out; or the one step; or none.
std::vector<const Json*> StepsOf(const Json* part, std::string_view key);

[[noreturn]] void RefusePart(std::string_view part, std::string_view name);

}  // namespace lodger::tokenizer
