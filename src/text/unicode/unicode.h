// Character properties, case and normal forms, each at the Unicode version that `tokenizers` uses for it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lodger::unicode {

// clang-format off
enum class Category : uint8_t {
  kLu, kLl, kLt, kLm, kLo,
  kMn, kMc, kMe,
  kNd, kNl, kNo,
  kPc, kPd, kPs, kPe, kPi, kPf, kPo,
  kSm, kSc, kSk, kSo,
  kZs, kZl, kZp,
  kCc, kCf, kCs, kCo, kCn,
};
// clang-format on

Category CategoryOf(char32_t code);
// The categories that a name such as "L" or "Lu" stands for, as bits: 1 << Category. None if it is unknown.
uint32_t CategoriesNamed(std::string_view name);
// The first and last code of each run of these categories.
std::vector<std::pair<char32_t, char32_t>> RangesOf(uint32_t categories);

// The White_Space property. Unlike Python's isspace(), it leaves out U+001C to U+001F.
bool IsWhiteSpace(char32_t code);

// What \w matches in Unicode Technical Standard 18: letters, marks, decimal digits, connectors and joiners.
bool IsWordCharacter(char32_t code);

// What the Digits and Punctuation pre-tokenisers split on. The second includes ASCII's symbols.
bool IsNumeric(char32_t code);
bool IsPunctuation(char32_t code);

// What BERT's normaliser drops, turns into a space, sets apart, and drops if it strips accents.
enum class BertClass : uint8_t { kOther, kControl, kSpace, kIdeograph, kAccent };
BertClass BertClassOf(char32_t code);

// Append the UTF-8 of a full case mapping, which may be several characters. Neither looks at context or language.
void AppendLower(std::string& out, char32_t code);
void AppendUpper(std::string& out, char32_t code);

enum class Form : uint8_t { kNfc, kNfd, kNfkc, kNfkd };

// Broken UTF-8 passes through unchanged, and nothing combines across it.
std::string Normalize(std::string_view text, Form form);

}  // namespace lodger::unicode
