#include "text/grammar/character_classes.h"

#include "text/unicode/unicode.h"

namespace lodger::grammar {
namespace {

// In the order of unicode::Category.
constexpr std::string_view kCategoryNames = "LuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZpCcCfCsCoCn";

constexpr std::pair<std::string_view, std::string_view> kLongCategoryNames[] = {
    {"Letter", "L"},
    {"Uppercase_Letter", "Lu"},
    {"Lowercase_Letter", "Ll"},
    {"Mark", "M"},
    {"Number", "N"},
    {"Decimal_Number", "Nd"},
    {"digit", "Nd"},
    {"Symbol", "S"},
    {"Punctuation", "P"},
    {"Separator", "Z"},
    {"Currency_Symbol", "Sc"},
    {"Control", "Cc"},
};

// The characters whose category's name begins with `prefix`.
CharSet InCategory(std::string_view prefix) {
  uint32_t categories = 0;
  for (size_t at = 0; at < kCategoryNames.size(); at += 2) {
    if (kCategoryNames.substr(at, 2).starts_with(prefix)) categories |= 1U << (at / 2);
  }
  std::vector<CharRange> ranges;
  for (const auto& [first, last] : unicode::RangesOf(categories)) ranges.push_back({first, last});
  return CharSet(std::move(ranges));
}

}  // namespace

CharacterClass CharacterClass::Dot() {
  return {~CharSet({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}), ~CharSet('\n', '\n')};
}

CharacterClass CharacterClass::OfEscape(char letter) {
  CharacterClass found;
  if (letter == 'd' || letter == 'D') {
    found = {CharSet('0', '9'), InCategory("Nd")};
  } else if (letter == 's' || letter == 'S') {
    const CharSet both = CharSet('\t', '\r') | InCategory("Z");
    found = {both | CharSet(0xfeff, 0xfeff), both | CharSet({{0x1c, 0x1f}, {0x85, 0x85}})};
  } else {
    const CharSet ascii({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
    found = {ascii, ascii | InCategory("L") | InCategory("N")};
  }
  return letter >= 'a' ? found : ~found;
}

std::optional<CharacterClass> CharacterClass::OfProperty(std::string_view name) {
  for (const auto& [long_name, short_name] : kLongCategoryNames) {
    if (name == long_name) name = short_name;
  }
  const CharSet set = name.empty() ? CharSet() : InCategory(name);
  return set.ranges().empty() ? std::nullopt : std::optional(Exactly(set));
}

}  // namespace lodger::grammar
