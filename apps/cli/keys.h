// Turns the bytes that a terminal sends into keys.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace lodger::app {

enum class Action {
  kNone,  // an unknown key, or a change of the window's size
  kInsert,
  kEnter,
  kLeft,
  kRight,
  kUp,
  kDown,
  kWordLeft,
  kWordRight,
  kHome,
  kEnd,
  kBackspace,
  kDelete,
  kDeleteOrLeave,
  kCutWordLeft,
  kCutWordRight,
  kCutToHome,
  kCutToEnd,
  kPutBack,
  kSwap,
  kClearScreen,
  kInterrupt,
  kSuspend,
  kEndOfInput,
};

struct Key {
  Action action;
  std::string text;  // for kInsert: a character, a line end or a whole paste, in valid UTF-8
};

class KeyReader {
 public:
  Key Next();
  // Whether more has already been typed.
  bool pending() const;

 private:
  // Nothing after `timeout_ms` (negative: never) or at the end of input.
  std::optional<char> NextByte(int timeout_ms);
  Key AfterEscape();
  Key AfterSequenceStart();
  std::string ReadPaste();

  std::string bytes_;
  size_t at_ = 0;
  bool ended_ = false;
};

}  // namespace lodger::app
