// Reads a reply's calls, from the start of their opening, as a CallFormat describes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/argument_readers.h"

namespace lodger {

// What is new of one call.
struct CallDelta {
  size_t index = 0;
  std::string id;  // these two only in the call's first delta
  std::string name;
  std::string arguments;
};

class CallReader {
 public:
  // `plan` must outlive the reader.
  explicit CallReader(const ReplyPlan& plan) : plan_(plan) {}

  // Takes from the front of `text` what is certain, and adds to `deltas`. False if the text does not fit the format.
  bool Read(std::string_view& text, std::vector<CallDelta>& deltas);

  size_t count() const { return count_; }
  const CallableTool* last_tool() const { return tool_; }

 private:
  enum class Place : uint8_t { kOpening, kName, kAfterName, kArguments, kAfterArguments, kAfterCall, kClosed, kLost };
  enum class Fit : uint8_t { kNo, kSoFar, kWhole };

  bool Step(std::string_view& text, std::vector<CallDelta>& deltas);
  Fit Take(std::string_view& text, std::string_view part) const;
  bool Expect(std::string_view& text, const Spellings& spellings, Place next);
  bool ReadName(std::string_view& text, std::vector<CallDelta>& deltas);
  bool ReadArguments(std::string_view& text, std::vector<CallDelta>& deltas);

  const ReplyPlan& plan_;
  Place place_ = Place::kOpening;
  size_t count_ = 0;
  const CallableTool* tool_ = nullptr;
  std::optional<ValueReader> value_;
  std::optional<TagReader> tags_;
};

}  // namespace lodger
