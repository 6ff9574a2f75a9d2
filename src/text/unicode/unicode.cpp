#include "text/unicode/unicode.h"

#include <array>

#include "base/utf8.h"
#include "text/unicode/tables.h"

namespace lodger::unicode {
namespace {

#include "text/unicode/character_tables.inc"

// The bits of a value in kPropertyRuns.
constexpr uint8_t kCategoryBits = 0x1f;
constexpr uint8_t kNumericBit = 0x20;
constexpr uint8_t kPunctuationBit = 0x40;

constexpr std::array<uint8_t, 256> kLatin1Properties = [] {
  std::array<uint8_t, 256> properties{};
  size_t run = 0;
  for (uint32_t code = 0; code < properties.size(); ++code) {
    if (kPropertyRuns[run + 1] >> 8 == code) ++run;
    properties[code] = static_cast<uint8_t>(kPropertyRuns[run]);
  }
  return properties;
}();

uint8_t Properties(char32_t code) {
  return code < kLatin1Properties.size() ? kLatin1Properties[code] : RunValue(kPropertyRuns, code);
}

void AppendMapped(std::string& out, const StringMap& map, char32_t code) {
  const std::string_view mapped = map.Find(code);
  if (mapped.empty()) {
    AppendUtf8(out, code);
  } else {
    out += mapped;
  }
}

}  // namespace

Category CategoryOf(char32_t code) { return static_cast<Category>(Properties(code) & kCategoryBits); }

uint32_t CategoriesNamed(std::string_view name) {
  constexpr std::string_view kNames = "LuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZpCcCfCsCoCn";  // as in Category
  uint32_t categories = 0;
  for (size_t at = 0; !name.empty() && at < kNames.size(); at += 2) {
    if (kNames.substr(at, 2).starts_with(name)) categories |= 1U << (at / 2);
  }
  return categories;
}

std::vector<std::pair<char32_t, char32_t>> RangesOf(uint32_t categories) {
  std::vector<std::pair<char32_t, char32_t>> ranges;
  bool inside = false;
  for (const uint32_t run : kPropertyRuns) {
    if (((categories >> (run & kCategoryBits) & 1) != 0) == inside) continue;
    inside = !inside;
    if (inside) {
      ranges.emplace_back(run >> 8, 0x10ffff);
    } else {
      ranges.back().second = (run >> 8) - 1;
    }
  }
  return ranges;
}

bool IsWhiteSpace(char32_t code) {
  if ((code >= '\t' && code <= '\r') || code == 0x85) return true;
  const Category category = CategoryOf(code);
  return category >= Category::kZs && category <= Category::kZp;
}

bool IsWordCharacter(char32_t code) {
  const Category category = CategoryOf(code);
  if (category <= Category::kNl || category == Category::kPc) return true;
  const auto within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  // The two joiners, and the circled and squared Latin letters, which are symbols but alphabetic.
  return within(0x200c, 0x200d) || within(0x24b6, 0x24e9) || within(0x1f130, 0x1f149) || within(0x1f150, 0x1f169) ||
         within(0x1f170, 0x1f189);
}

bool IsNumeric(char32_t code) { return (Properties(code) & kNumericBit) != 0; }

bool IsPunctuation(char32_t code) { return (Properties(code) & kPunctuationBit) != 0; }

BertClass BertClassOf(char32_t code) {
  return code >= ' ' && code <= '~' ? BertClass::kOther : static_cast<BertClass>(RunValue(kBertClassRuns, code));
}

void AppendLower(std::string& out, char32_t code) { AppendMapped(out, kLower, code); }

void AppendUpper(std::string& out, char32_t code) { AppendMapped(out, kUpper, code); }

}  // namespace lodger::unicode
