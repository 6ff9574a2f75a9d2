// Sets of characters, as ranges.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace lodger::grammar {

inline constexpr char32_t kLastCharacter = 0x10ffff;
// A control token is the symbol kFirstToken + id, which lies past anything that four bytes of UTF-8 could spell.
inline constexpr char32_t kFirstToken = 0x200000;

struct CharRange {
  char32_t first;
  char32_t last;
  auto operator<=>(const CharRange&) const = default;
};

class CharSet {
 public:
  CharSet() = default;
  CharSet(char32_t first, char32_t last) : CharSet(std::vector<CharRange>{{first, last}}) {}
  // In any order, and they may overlap. Surrogates are left out, since no text holds one.
  explicit CharSet(std::vector<CharRange> ranges);

  static CharSet All() { return {0, kLastCharacter}; }
  static CharSet Of(std::string_view ascii);

  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  CharSet operator-(const CharSet& other) const { return ~(~*this | other); }
  CharSet operator~() const;

  bool Contains(CharRange range) const;
  bool Contains(char32_t code) const { return Contains({code, code}); }
  const std::vector<CharRange>& ranges() const { return ranges_; }  // sorted, with gaps between them

 private:
  std::vector<CharRange> ranges_;
};

}  // namespace lodger::grammar
