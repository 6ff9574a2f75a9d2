// WordPiece: a word is cut from the left, each time at the longest token that fits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace lodger::tokenizer {

inline constexpr std::string_view kContinuationPrefix = "##";

struct WordPieceOptions {
  int32_t unknown = kNoToken;               // stands for a whole word that cannot be cut into tokens
  std::string prefix{kContinuationPrefix};  // begins each token that continues a word
  size_t max_word_characters = 100;         // a longer word is unknown

  bool operator==(const WordPieceOptions&) const = default;
};

class WordPiece {
 public:
  // The kinds of the tokens must be final, because no word may give a control token.
  WordPiece(Vocabulary vocabulary, WordPieceOptions options);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const WordPieceOptions& options() const { return options_; }

  // Keeps its memory from one word to the next. Each token takes at most as many look-ups as the longest has bytes.
  class Encoder {
   public:
    explicit Encoder(const WordPiece& model) : model_(model) {}
    void Encode(std::string_view word, std::vector<int32_t>& ids);

   private:
    // Removes the longest token from the start of `rest`, which is valid UTF-8. Gives kNoToken if none fits.
    int32_t TakeLongest(std::string_view prefix, std::string_view& rest);

    const WordPiece& model_;
    std::string candidate_;
  };

 private:
  Vocabulary vocabulary_;
  WordPieceOptions options_;
  size_t longest_ = 0;  // in bytes
};

}  // namespace lodger::tokenizer
