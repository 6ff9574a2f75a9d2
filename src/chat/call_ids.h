// Ids for tool calls. They follow from a hash, so that a seeded request repeats.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lodger {

uint64_t CallIdSeed(int64_t seed, std::span<const int32_t> prompt);
// "call_" and 20 letters and digits.
std::string CallId(uint64_t id_seed, size_t index);
// Nine letters and digits, as Mistral's templates want them. Such an id stays as it is.
std::string ShortCallId(std::string_view id);

}  // namespace lodger
