#include "text/tokenizer/pre_tokenizer.h"

#include "base/utf8.h"
#include "text/tokenizer/byte_alphabet.h"

namespace lodger::tokenizer {
namespace {

// Whether a part of a word continues the part before it.
bool Joins(Delimiters delimiters, bool previous_is_delimiter, bool is_delimiter) {
  switch (delimiters) {
    case Delimiters::kMergedWithPrevious:
      return is_delimiter && !previous_is_delimiter;
    case Delimiters::kMergedWithNext:
      return previous_is_delimiter && !is_delimiter;
    case Delimiters::kContiguous:
      return previous_is_delimiter == is_delimiter;
    default:
      return false;
  }
}

void Split(const PreTokenizer& step, Words& words) {
  std::vector<ByteRange> parts;
  std::vector<ByteRange> matches;
  for (const ByteRange word : words.ranges) {
    const size_t first_part = parts.size();
    size_t done = word.begin;
    bool previous_is_delimiter = false;
    const auto add = [&](size_t end, bool is_match) {
      const bool is_delimiter = is_match != step.invert;
      if (parts.size() > first_part && Joins(step.delimiters, previous_is_delimiter, is_delimiter)) {
        parts.back().end = end;
      } else if (!is_delimiter || step.delimiters != Delimiters::kRemoved) {
        parts.push_back({done, end});
      }
      done = end;
      previous_is_delimiter = is_delimiter;
    };
    step.pattern.FindAll(std::string_view(words.text).substr(word.begin, word.end - word.begin), matches);
    for (const ByteRange match : matches) {
      if (word.begin + match.begin > done) add(word.begin + match.begin, false);
      add(word.begin + match.end, true);
    }
    if (word.end > done) add(word.end, false);
  }
  std::erase_if(parts, [](ByteRange part) { return part.begin == part.end; });
  words.ranges = std::move(parts);
}

void AppendRewritten(const PreTokenizer& step, std::string_view word, bool at_start, std::string& out) {
  if (step.kind == PreTokenizer::Kind::kSpellBytes) {
    for (const char byte : word) AppendUtf8(out, kLetterOfByte[static_cast<uint8_t>(byte)]);
  } else if (step.kind == PreTokenizer::Kind::kMarkSpaces) {
    for (const char& byte : word) out += byte == ' ' ? std::string_view(step.content) : std::string_view(&byte, 1);
  } else {
    if ((step.kind == PreTokenizer::Kind::kPrefixEach || at_start) && !word.starts_with(step.content)) {
      out += step.content;
    }
    out += word;
  }
}

void Rewrite(const PreTokenizer& step, bool at_start, Words& words) {
  std::string text;
  text.reserve(words.text.size());
  for (ByteRange& word : words.ranges) {
    const size_t begin = text.size();
    AppendRewritten(step, std::string_view(words.text).substr(word.begin, word.end - word.begin),
                    at_start && word.begin == 0, text);
    word = {begin, text.size()};
  }
  words.text = std::move(text);
}

}  // namespace

void AppendBertSplits(std::vector<PreTokenizer>& steps) {
  steps.push_back({.pattern = Pattern(Pattern::Kind::kWhiteSpace), .delimiters = Delimiters::kRemoved});
  steps.push_back({.pattern = Pattern(Pattern::Kind::kPunctuation)});
}

Words SplitIntoWords(std::span<const PreTokenizer> steps, std::string_view text, bool at_start) {
  Words words{std::string(text), {}};
  if (!text.empty()) words.ranges.push_back({0, text.size()});
  for (const PreTokenizer& step : steps) {
    if (words.ranges.empty()) break;
    at_start = at_start && words.ranges.front().begin == 0;
    if (step.kind == PreTokenizer::Kind::kSplit) {
      Split(step, words);
    } else {
      Rewrite(step, at_start, words);
      CheckGrowth(text.size(), words.text.size());
    }
  }
  return words;
}

}  // namespace lodger::tokenizer
