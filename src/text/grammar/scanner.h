// Reads the text of a pattern or a grammar, and words the errors in it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace lodger::grammar {

class Scanner {
 public:
  static constexpr size_t kMaxBytes = size_t{4} << 20;
  static constexpr int kMaxDepth = 64;

  // `subject` begins each message, as in "The grammar".
  Scanner(std::string_view text, std::string subject);

  bool done() const { return at_ == text_.size(); }
  size_t offset() const { return at_; }
  void Seek(size_t offset) { at_ = offset; }
  std::string_view rest() const { return text_.substr(at_); }
  bool AtOneOf(std::string_view characters) const { return !done() && characters.find(text_[at_]) != characters.npos; }

  bool Take(std::string_view expected);
  std::string_view TakeWhile(std::string_view characters);
  char32_t TakeCharacter();
  std::optional<uint32_t> TakeCount();
  char32_t TakeHex(size_t min_digits, size_t max_digits);
  void CheckDepth(int depth) const;

  // `problem` goes on from the subject, as in "has an unclosed group".
  [[noreturn]] void Refuse(std::string_view problem, std::string_view fix = {},
                           ErrorCode code = ErrorCode::kInvalidArgument) const;

 private:
  std::string_view text_;
  std::string subject_;
  size_t at_ = 0;
};

}  // namespace lodger::grammar
