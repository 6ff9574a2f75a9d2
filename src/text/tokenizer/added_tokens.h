// Tokens that are found by their spelling before the text around them is split and merged.
#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace lodger::tokenizer {

struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool control = false;
  bool normalized = false;   // it is sought in the normalised text, in its own normalised form
  bool strip_left = false;   // it takes up the white space before it
  bool strip_right = false;  // or after it
  bool single_word = false;  // it does not count beside a word character
};

class AddedTokenFinder {
 public:
  struct Match {
    ByteRange range;
    int32_t id;
  };

  AddedTokenFinder() = default;
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  // Leftmost, then longest. `trust` has kTrusted or kUntrusted for each byte, and a control token needs the first
  // throughout. A match may begin in the white space that the one before took up.
  std::vector<Match> FindAll(std::string_view text, std::string_view trust) const;

 private:
  const AddedToken* LongestPrefix(std::string_view text) const;

  std::vector<AddedToken> tokens_;  // sorted by content
  std::bitset<256> first_bytes_;
};

}  // namespace lodger::tokenizer
