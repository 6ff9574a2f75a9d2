// Takes a reply apart as it arrives, into reasoning, text and calls. How tokens cut it changes only when a part is
// ready.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "chat/call_reader.h"
#include "chat/reply_plan.h"
#include "chat/reply_text.h"

namespace lodger {

// Each string is whole characters.
struct ReplyParts {
  std::string reasoning;
  std::string text;
  std::vector<CallDelta> calls;
};

class ReplyReader {
 public:
  // Stop strings act on the text alone.
  ReplyReader(ReplyPlan plan, const std::vector<std::string>& stops);
  ReplyReader(const ReplyReader&) = delete;
  ReplyReader& operator=(const ReplyReader&) = delete;

  // A `hidden` token adds nothing unless it is a marker of this reply, but it may be a stop string.
  void Add(int32_t token, std::string_view piece, bool hidden);
  // Says that no more will come, which lets go of what was held back. `cut` unless the model ended the reply itself.
  void Finish(bool cut);

  bool has_ready() const { return !ready_.reasoning.empty() || !text_.ready().empty() || !ready_.calls.empty(); }
  ReplyParts TakeReady();

  // The stop string that has ended the reply, if one has.
  const std::string* stop() const { return text_.stopped() ? text_.stop() : hidden_stop_; }
  bool has_calls() const { return calls_.count() > 0; }
  int32_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  enum class Place : uint8_t { kStart, kLabel, kReasoning, kGap, kAnswerStart, kText, kRest, kCallOrDocument, kCalls };

  void Read();
  bool Step(std::string_view& text);
  bool Enter(Place place);
  bool MayBecome(std::string_view text, std::string_view part) const { return !finished_ && part.starts_with(text); }
  bool ReadStart(std::string_view& text);
  bool ReadAnswerStart(std::string_view text);
  std::string TakeUpTo(std::string_view& text, const std::vector<std::string>& markers, bool& found) const;
  bool IsCall(std::string_view text) const;

  const ReplyPlan plan_;
  const std::string open_;  // these three as MarkerTokens::Flagged gives them
  const std::vector<std::string> close_;
  std::vector<std::string> triggers_;

  ReplyText characters_;
  std::string unread_;
  Place place_ = Place::kStart;
  uint32_t gap_left_;
  bool finished_ = false;
  bool cut_ = false;
  bool in_reasoning_ = false;  // at some point of the current token
  int32_t reasoning_tokens_ = 0;

  ReplyText text_;
  const std::string* hidden_stop_ = nullptr;
  CallReader calls_;
  ReplyParts ready_;  // but for its text
};

}  // namespace lodger
