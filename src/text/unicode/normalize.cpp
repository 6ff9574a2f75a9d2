// The four normal forms of Unicode Standard Annex 15.
#include <algorithm>
#include <vector>

#include "base/utf8.h"
#include "text/unicode/tables.h"
#include "text/unicode/unicode.h"

namespace lodger::unicode {
namespace {

// An entry of kCompositions is `first << 42 | second << 21 | composed`.
#include "text/unicode/normalization_tables.inc"

// A Hangul syllable is a leading consonant, a vowel and perhaps a trailing consonant, numbered in that order.
constexpr char32_t kFirstSyllable = 0xac00;
constexpr char32_t kFirstLead = 0x1100;
constexpr char32_t kFirstVowel = 0x1161;
constexpr char32_t kNoTrail = 0x11a7;
constexpr char32_t kLeads = 19;
constexpr char32_t kVowels = 21;
constexpr char32_t kTrails = 28;
constexpr char32_t kSyllables = kLeads * kVowels * kTrails;

struct Character {
  char32_t code;
  uint8_t combining_class;
};

void Push(std::vector<Character>& out, char32_t code) { out.push_back({code, RunValue(kCombiningClassRuns, code)}); }

void Decompose(std::vector<Character>& out, char32_t code, bool compatible) {
  if (const char32_t syllable = code - kFirstSyllable; syllable < kSyllables) {
    Push(out, kFirstLead + syllable / (kVowels * kTrails));
    Push(out, kFirstVowel + syllable / kTrails % kVowels);
    if (syllable % kTrails != 0) Push(out, kNoTrail + syllable % kTrails);
    return;
  }
  std::string_view parts = compatible ? kCompatible.Find(code) : std::string_view();
  if (parts.empty()) parts = kCanonical.Find(code);
  if (parts.empty()) Push(out, code);
  for (size_t at = 0; at < parts.size();) {
    const Utf8Char part = DecodeUtf8(parts, at);
    Push(out, part.code);
    at += part.size;
  }
}

void OrderMarks(std::vector<Character>& text) {
  for (auto first = text.begin(); first != text.end();) {
    const auto last = std::find_if(first, text.end(), [](Character c) { return c.combining_class == 0; });
    if (last - first > 1) {
      std::stable_sort(first, last, [](Character a, Character b) { return a.combining_class < b.combining_class; });
    }
    first = last == text.end() ? last : last + 1;
  }
}

// Zero if the two do not compose.
char32_t Composed(char32_t first, char32_t second) {
  if (first - kFirstLead < kLeads && second - kFirstVowel < kVowels) {
    return kFirstSyllable + ((first - kFirstLead) * kVowels + (second - kFirstVowel)) * kTrails;
  }
  if (first - kFirstSyllable < kSyllables && (first - kFirstSyllable) % kTrails == 0 &&
      second - kNoTrail - 1 < kTrails - 1) {
    return first + (second - kNoTrail);
  }
  const uint64_t pair = uint64_t{first} << 21 | second;
  const uint64_t* found = std::lower_bound(std::begin(kCompositions), std::end(kCompositions), pair << 21);
  return found != std::end(kCompositions) && *found >> 21 == pair ? static_cast<char32_t>(*found & 0x1fffff) : 0;
}

void Compose(std::vector<Character>& text) {
  constexpr size_t kNone = SIZE_MAX;
  size_t starter = kNone;
  size_t kept = 0;
  for (const Character next : text) {
    if (starter != kNone && (starter + 1 == kept || text[kept - 1].combining_class < next.combining_class)) {
      if (const char32_t composed = Composed(text[starter].code, next.code); composed != 0) {
        text[starter].code = composed;
        continue;
      }
    }
    if (next.combining_class == 0) starter = kept;
    text[kept++] = next;
  }
  text.resize(kept);
}

}  // namespace

std::string Normalize(std::string_view text, Form form) {
  std::string out;
  out.reserve(text.size());
  std::vector<Character> pending;
  const auto flush = [&] {
    if (pending.size() > 1) {
      OrderMarks(pending);
      if (form == Form::kNfc || form == Form::kNfkc) Compose(pending);
    }
    for (const Character character : pending) AppendUtf8(out, character.code);
    pending.clear();
  };
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = DecodeUtf8(text, at);
    if (!next.valid) {
      flush();
      out += text.substr(at, next.size);
    } else if (next.code < 0x80) {
      flush();  // ASCII never combines with what precedes it
      pending.push_back({next.code, 0});
    } else {
      Decompose(pending, next.code, form == Form::kNfkc || form == Form::kNfkd);
    }
    at += next.size;
  }
  flush();
  return out;
}

}  // namespace lodger::unicode
