// The regular expressions of pre-tokenisers: a subset of Oniguruma's syntax, with the same matches.
#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "text/marked_text.h"

namespace lodger::tokenizer {

struct CharacterSet {
  std::bitset<256> latin1;
  // From U+0100 on, the members are these categories and ranges, or if `negated` all others.
  uint32_t categories = 0;  // a bit for each unicode::Category
  std::vector<std::pair<char32_t, char32_t>> ranges;
  bool negated = false;

  bool Contains(char32_t code) const;
};

struct Instruction {
  enum class Op : uint8_t {
    kCharacter,  // consume a member of set number `index`
    kFork,       // go on at `first`, and if that fails at `second`; this is fork number `index`
    kJump,       // go on at `first`
    kAhead,      // these three run the group that follows up to its kAccept, then go on at `first`
    kNotAhead,
    kAtomic,
    kLineStart,
    kLineEnd,
    kTextStart,
    kTextEnd,
    kAccept,
  };
  Op op;
  int32_t first = 0;  // jumps are relative, so that code can be copied
  int32_t second = 0;
  uint32_t index = 0;
};

// A backtracking matcher that remembers where each fork has failed, so time is linear in the text, and that keeps its
// choices on the heap, so the stack is not touched by it.
class Regex {
 public:
  static constexpr size_t kMaxInstructions = 4096;
  static constexpr int kMaxDepth = 32;

  // Throws kUnsupported, naming the construct, for anything outside the subset.
  explicit Regex(std::string_view pattern);

  // Appends the matches from left to right. Broken UTF-8 is matched as U+FFFD. Throws kLimit if a look-ahead or a
  // possessive repeat rereads so much that time would not be linear. The text must be shorter than 4 GiB.
  void FindAll(std::string_view text, std::vector<ByteRange>& matches) const;

 private:
  class Search;

  std::vector<Instruction> program_;
  std::vector<CharacterSet> sets_;
  uint32_t forks_ = 0;
};

}  // namespace lodger::tokenizer
