#include "text/tokenizer/vocabulary.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"

namespace lodger::tokenizer {
namespace {

template <class T>
uint64_t Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

uint64_t Mix(uint64_t value) {
  value *= 0x9e3779b97f4a7c15;
  return value ^ value >> 32;
}

// Overlapping loads cover a short text without a loop over its bytes.
uint64_t Hash(std::string_view text) {
  const char* bytes = text.data();
  const size_t size = text.size();
  uint64_t hash = Mix(size);
  if (size >= 8) {
    for (size_t at = 0; at + 8 < size; at += 8) hash = Mix(hash ^ Load<uint64_t>(bytes + at));
    hash ^= Load<uint64_t>(bytes + size - 8);
  } else if (size >= 4) {
    hash ^= Load<uint32_t>(bytes) << 32 | Load<uint32_t>(bytes + size - 4);
  } else if (size > 0) {
    hash ^= Load<uint8_t>(bytes) << 16 | Load<uint8_t>(bytes + size / 2) << 8 | Load<uint8_t>(bytes + size - 1);
  }
  return Mix(Mix(hash));
}

uint32_t Tag(uint64_t hash) { return static_cast<uint32_t>(hash >> 56); }

int32_t IdIn(uint32_t slot) { return static_cast<int32_t>(slot >> 8) - 1; }

void CheckSize(size_t tokens, size_t bytes) {
  if (tokens > Vocabulary::kMaxTokens || bytes > Vocabulary::kMaxBytes) {
    Fail(ErrorCode::kLimit, "The vocabulary has ", Grouped(tokens), " tokens in ", Grouped(bytes),
         " bytes, but the limits are ", Grouped(Vocabulary::kMaxTokens), " and ", Grouped(Vocabulary::kMaxBytes), ".");
  }
}

}  // namespace

Vocabulary::Vocabulary(std::span<const std::string_view> spellings) {
  size_t bytes = 0;
  for (const std::string_view spelling : spellings) bytes += spelling.size();
  CheckSize(spellings.size(), bytes);
  text_.reserve(bytes);
  starts_.reserve(spellings.size() + 1);
  kinds_.reserve(spellings.size());
  slots_.resize(std::bit_ceil(2 * spellings.size() + 1));
  // A batch's slots are on their way into the cache while its spellings are copied.
  std::array<uint64_t, 32> hashes{};
  while (!spellings.empty()) {
    const auto batch = spellings.first(std::min(hashes.size(), spellings.size()));
    spellings = spellings.subspan(batch.size());
    const auto first_id = static_cast<uint32_t>(size());
    for (size_t i = 0; i < batch.size(); ++i) {
      hashes[i] = Hash(batch[i]);
      __builtin_prefetch(&slots_[hashes[i] & (slots_.size() - 1)]);
      Append(batch[i]);
    }
    for (uint32_t i = 0; i < batch.size(); ++i) {
      if (batch[i].empty()) continue;
      uint32_t& slot = slots_[Probe(batch[i], hashes[i])];
      has_duplicates_ = has_duplicates_ || slot != 0;
      if (slot == 0) slot = (first_id + i + 1) << 8 | Tag(hashes[i]);
    }
  }
}

int32_t Vocabulary::Append(std::string_view spelling) {
  CheckSize(kinds_.size() + 1, text_.size() + spelling.size());
  if (spelling.size() > kMaxTokenBytes) {
    Fail(ErrorCode::kLimit, "Token ", size(), " has ", Grouped(spelling.size()), " bytes, but the limit is ",
         Grouped(kMaxTokenBytes), ".");
  }
  text_ += spelling;
  starts_.push_back(static_cast<uint32_t>(text_.size()));
  kinds_.push_back(spelling.empty() ? TokenKind::kUnused : TokenKind::kNormal);
  return size() - 1;
}

size_t Vocabulary::Probe(std::string_view spelling, uint64_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t index = hash & mask;; index = (index + 1) & mask) {
    const uint32_t slot = slots_[index];
    if (slot == 0 || ((slot & 0xff) == Tag(hash) && this->spelling(IdIn(slot)) == spelling)) return index;
  }
}

int32_t Vocabulary::Find(std::string_view spelling) const { return IdIn(slots_[Probe(spelling, Hash(spelling))]); }

int ByteOfSpelling(std::string_view spelling) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling[5] != '>') return -1;
  const size_t high = kDigits.find(spelling[3]);
  const size_t low = kDigits.find(spelling[4]);
  return high < 16 && low < 16 ? static_cast<int>(high * 16 + low) : -1;
}

}  // namespace lodger::tokenizer
