// The steps that rewrite text before it is split into words.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/pattern.h"
#include "text/unicode/unicode.h"

namespace lodger::tokenizer {

struct Normalizer {
  enum class Kind : uint8_t {
    kForm,
    kLowercase,
    kPrepend,
    kReplace,
    kStripLeft,
    kStripRight,
    kCleanText,
    kSpaceIdeographs,
    kDropAccents
  };

  Kind kind = Kind::kForm;
  unicode::Form form = unicode::Form::kNfc;
  std::string content;  // what is prepended, or what replaces `pattern`
  Pattern pattern;

  bool operator==(const Normalizer&) const = default;
};

struct BertNormalizer {
  bool clean_text = true;
  bool space_ideographs = true;
  bool strip_accents = true;
  bool lowercase = true;

  void AppendSteps(std::vector<Normalizer>& steps) const;
};

inline constexpr char kTrusted = 1;
inline constexpr char kUntrusted = 0;

// A stretch of the input between added tokens.
struct Passage {
  std::string text;
  std::string trust;      // kTrusted or kUntrusted for each byte of `text`
  bool at_start = false;  // whether its first character stems from the first of the whole input
};

// A rewritten byte is trusted if all that it stems from was.
void Normalize(std::span<const Normalizer> steps, Passage& passage);

}  // namespace lodger::tokenizer
