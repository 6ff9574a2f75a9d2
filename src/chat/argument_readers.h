// Turn the arguments of a call into JSON text as they arrive. What they write depends on the text alone, never on how
// it was cut. They count on the grammar for the text to be well formed, but come to no harm if it is not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "chat/reply_plan.h"

namespace lodger {

// A marker in a text, or else what may be the start of one at its end, or else the end.
struct MarkerPlace {
  size_t at;
  bool whole;
};
MarkerPlace FindMarker(std::string_view text, std::string_view marker);

// For JSON, and for Gemma's and Python's ways of writing its values.
class ValueReader {
 public:
  explicit ValueReader(ArgumentStyle style) : style_(style) {}

  // Takes from the front of `text`. True once the outermost bracket is closed.
  bool Read(std::string_view& text, std::string& json);
  // For a value that ends with no bracket.
  void EndWord(std::string& json);

 private:
  enum class Place : uint8_t { kOutside, kBeforeKey, kKey, kString, kEscape, kRawString };

  bool ReadOutside(char byte, std::string& json);
  void ReadString(char byte, std::string& json);

  ArgumentStyle style_;
  Place place_ = Place::kOutside;
  char quote_ = '"';
  std::string brackets_;  // those that are open
  std::string word_;
};

// For Qwen's tags, in which a string is bare text.
class TagReader {
 public:
  explicit TagReader(const CallableTool& tool) : tool_(tool) {}

  // Takes from the front of `text` what is certain. True once something other than a parameter follows.
  bool Read(std::string_view& text, std::string& json);

 private:
  enum class Place : uint8_t { kBetween, kString, kOther, kEither };

  void BeginValue(std::string_view key, std::string& json);
  bool ReadValue(std::string_view& text, std::string& json);
  std::string Settle(std::string_view text) const;

  const CallableTool& tool_;
  Place place_ = Place::kBetween;
  bool first_ = true;
  const grammar::Schema* schema_ = nullptr;
  bool string_or_word_ = false;
  ValueReader value_{ArgumentStyle::kJson};
  std::string unsettled_;
};

}  // namespace lodger
