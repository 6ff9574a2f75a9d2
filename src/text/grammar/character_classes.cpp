#include "text/grammar/character_classes.h"

#include "text/unicode/unicode.h"

namespace lodger::grammar {
namespace {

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

CharSet InCategory(std::string_view name) {
  std::vector<CharRange> ranges;
  for (const auto& [first, last] : unicode::RangesOf(unicode::CategoriesNamed(name))) {
    ranges.push_back({first, last});
  }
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
  const CharSet set = InCategory(name);
  return set.ranges().empty() ? std::nullopt : std::optional(Exactly(set));
}

}  // namespace lodger::grammar
