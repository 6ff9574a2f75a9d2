// What a normaliser replaces or a pre-tokeniser splits on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/regex.h"

namespace lodger::tokenizer {

// Throws kLimit if steps that were given `before` bytes have made far more of them than any real tokenizer's do.
void CheckGrowth(size_t before, size_t after);

class Pattern {
 public:
  // The last three match one character at a time.
  enum class Kind : uint8_t { kLiteral, kRegex, kNumeric, kPunctuation, kWhiteSpace };

  Pattern() = default;
  explicit Pattern(Kind kind, std::string_view source = {});

  // Replaces `matches` with those in `text`, from left to right.
  void FindAll(std::string_view text, std::vector<ByteRange>& matches) const;

  bool Is(Kind kind, std::string_view source) const { return kind_ == kind && source_ == source; }
  bool operator==(const Pattern& other) const { return Is(other.kind_, other.source_); }

 private:
  Kind kind_ = Kind::kLiteral;
  std::string source_;
  std::optional<Regex> regex_;
};

// Where the white space that starts at `at` ends, and where the white space that ends `text` starts.
size_t SkipSpace(std::string_view text, size_t at);
size_t TrailingSpace(std::string_view text);

// Where the last character of a text that is not empty starts.
size_t LastCharacter(std::string_view text);

}  // namespace lodger::tokenizer
