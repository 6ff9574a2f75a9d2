#include "chat/call_ids.h"

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "chat/call_format.h"

namespace lodger {
namespace {

constexpr size_t kShortIdSize = 9;

std::string LettersOf(std::string_view text, uint64_t seed, size_t count) {
  constexpr std::string_view kAlphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::string letters;
  for (size_t i = 0; i < count; ++i) letters += kAlphabet[XXH64(text.data(), text.size(), seed + i) % kAlphabet.size()];
  return letters;
}

}  // namespace

uint64_t CallIdSeed(int64_t seed, std::span<const int32_t> prompt) {
  return XXH64(prompt.data(), prompt.size_bytes(), static_cast<uint64_t>(seed));
}

std::string CallId(uint64_t id_seed, size_t index) { return "call_" + LettersOf(Concat(index), id_seed, 20); }

std::string ShortCallId(std::string_view id) {
  if (id.size() == kShortIdSize && std::ranges::all_of(id, IsAlphanumeric)) return std::string(id);
  return LettersOf(id, 0, kShortIdSize);
}

}  // namespace lodger
