// The steps that cut text into words. No token spans two words.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/pattern.h"

namespace lodger::tokenizer {

// What the ByteLevel pre-tokeniser splits on.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// How SentencePiece spells a space: U+2581.
inline constexpr std::string_view kSpaceMark = "\xe2\x96\x81";

// What becomes of the matches of a split.
enum class Delimiters : uint8_t { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };

// The ByteLevel and Metaspace of tokenizer.json are each up to three of these.
struct PreTokenizer {
  enum class Kind : uint8_t {
    kSplit,
    kSpellBytes,    // rewrite each byte in the byte alphabet
    kMarkSpaces,    // replace each space with `content`
    kPrefixEach,    // put `content` before each word that does not start with it
    kPrefixAtStart  // the same, but only at the start of the whole input
  };

  Kind kind = Kind::kSplit;
  Pattern pattern;
  Delimiters delimiters = Delimiters::kIsolated;
  bool invert = false;  // whether the delimiters are what lies between the matches
  std::string content;

  bool operator==(const PreTokenizer&) const = default;
};

// BERT splits at white space, and makes each punctuation mark a word.
void AppendBertSplits(std::vector<PreTokenizer>& steps);

struct Words {
  std::string text;
  std::vector<ByteRange> ranges;  // none is empty
};

Words SplitIntoWords(std::span<const PreTokenizer> steps, std::string_view text, bool at_start);

}  // namespace lodger::tokenizer
