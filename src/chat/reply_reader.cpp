#include "chat/reply_reader.h"

#include <algorithm>
#include <utility>

namespace lodger {
namespace {

// A marker that has no meaning where it stands is its spelling.
std::string Unflagged(std::string_view text) {
  std::string plain(text);
  std::erase(plain, MarkerTokens::kFlag);
  return plain;
}

}  // namespace

ReplyReader::ReplyReader(ReplyPlan plan, const std::vector<std::string>& stops)
    : plan_(std::move(plan)),
      open_(plan_.markers.Flagged(plan_.reasoning_format.open)),
      close_{plan_.markers.Flagged(plan_.reasoning_format.close)},
      characters_({}, plan_.strip_space),
      gap_left_(plan_.reasoning_format.gap),
      text_(stops, false),
      calls_(plan_) {
  if (plan_.reasoning == ReplyPlan::Reasoning::kNever) place_ = Place::kAnswerStart;
  if (plan_.reasoning == ReplyPlan::Reasoning::kOpen) place_ = Place::kLabel;
  if (plan_.tools.empty()) return;
  for (const std::string_view trigger : plan_.format->triggers) triggers_.push_back(plan_.markers.Flagged(trigger));
}

void ReplyReader::Add(int32_t token, std::string_view piece, bool hidden) {
  const bool marker = !plan_.markers.MarkerOf(token).empty() && (!hidden || !plan_.tools.empty());
  in_reasoning_ = place_ == Place::kLabel || place_ == Place::kReasoning;
  if (marker) {
    characters_.Flush();
    unread_ += Concat(characters_.ready(), MarkerTokens::kFlag, piece);
  } else if (hidden) {
    hidden_stop_ = text_.FindStop(piece);
  } else {
    characters_.Append(piece);
    unread_ += characters_.ready();
  }
  characters_.DropReady();
  Read();
  reasoning_tokens_ += in_reasoning_ ? 1 : 0;
}

void ReplyReader::Finish(bool cut) {
  if (finished_) return;
  finished_ = true;
  cut_ = cut;
  if (!text_.stopped()) {
    characters_.Flush();
    unread_ += characters_.ready();
    Read();
  }
  text_.Flush();
}

ReplyParts ReplyReader::TakeReady() {
  ready_.text = text_.ready();
  text_.DropReady();
  return std::exchange(ready_, {});
}

void ReplyReader::Read() {
  std::string_view text = unread_;
  while (!text.empty() && Step(text)) {
  }
  unread_.erase(0, unread_.size() - text.size());
}

bool ReplyReader::Enter(Place place) {
  place_ = place;
  return true;
}

// False if it needs more text.
bool ReplyReader::Step(std::string_view& text) {
  const std::string_view label = plan_.reasoning_format.label;
  bool found = false;
  switch (place_) {
    case Place::kStart:
      return ReadStart(text);
    case Place::kLabel:
      if (text.starts_with(label)) {
        text.remove_prefix(label.size());
      } else if (MayBecome(text, label)) {
        return false;
      }
      return Enter(Place::kReasoning);
    case Place::kReasoning:
      ready_.reasoning += TakeUpTo(text, close_, found);
      if (found) text.remove_prefix(close_.front().size());
      return found && Enter(Place::kGap);
    case Place::kGap:
      if (gap_left_ == 0 || text.front() != '\n') return Enter(Place::kAnswerStart);
      --gap_left_;
      text.remove_prefix(1);
      return true;
    case Place::kAnswerStart:
      return ReadAnswerStart(text);
    case Place::kText:
      text_.Append(TakeUpTo(text, triggers_, found));
      if (found) text_.Flush();
      return found && !text_.stopped() && Enter(Place::kCalls);
    case Place::kRest:
      text_.Append(Unflagged(std::exchange(text, {})));
      return false;
    case Place::kCallOrDocument:
      return finished_ && Enter(IsCall(text) ? Place::kCalls : Place::kRest);
    case Place::kCalls:
      break;
  }
  // A limit may cut a character in two, and no format has U+FFFD outside its values.
  if (!calls_.Read(text, ready_.calls) && !cut_)
    Fail(ErrorCode::kInternal, "A call cannot be read at ", Quoted(text), ".");
  return false;
}

// A grammar has no white space before reasoning, but a model left to itself may put a little there.
bool ReplyReader::ReadStart(std::string_view& text) {
  const size_t slack = plan_.constrained ? 0 : 2;
  const std::string_view rest = text.substr(std::min({text.find_first_not_of(" \n"), slack, text.size()}));
  if (!rest.starts_with(open_)) return !MayBecome(rest, open_) && Enter(Place::kAnswerStart);
  text = rest.substr(open_.size());
  in_reasoning_ = true;
  return Enter(Place::kLabel);
}

bool ReplyReader::ReadAnswerStart(std::string_view text) {
  if (plan_.tools.empty()) return Enter(Place::kRest);
  if (plan_.answer == ReplyPlan::Answer::kNone) return Enter(Place::kCalls);
  const bool document = plan_.answer == ReplyPlan::Answer::kDocument;
  if (!document && !plan_.format->only_at_start) return Enter(Place::kText);
  bool wait = false;
  for (const std::string& trigger : triggers_) {
    if (text.starts_with(trigger)) return Enter(document && trigger[0] == '{' ? Place::kCallOrDocument : Place::kCalls);
    wait |= MayBecome(text, trigger);
  }
  return !wait && Enter(Place::kRest);
}

// Takes the text that certainly lies before any of the markers. The line feeds that templates put just before one are
// no part of it.
std::string ReplyReader::TakeUpTo(std::string_view& text, const std::vector<std::string>& markers, bool& found) const {
  constexpr size_t kMostLineFeeds = 2;
  MarkerPlace first{text.size(), false};
  for (const std::string& marker : markers) {
    const MarkerPlace place = FindMarker(text, marker);
    if (place.at < first.at && (place.whole || !finished_)) first = place;
  }
  found = first.whole;
  size_t end = first.at;
  while ((found || !finished_) && end > 0 && first.at - end < kMostLineFeeds && text[end - 1] == '\n') --end;
  std::string taken = Unflagged(text.substr(0, end));
  text.remove_prefix(found ? first.at : end);
  return taken;
}

// Llama's call is a JSON object, and so may be a valid document too. The grammar allowed it as one or the other.
bool ReplyReader::IsCall(std::string_view text) const {
  CallReader trial(plan_);
  std::vector<CallDelta> calls;
  const std::string_view whole = text;
  if (!trial.Read(text, calls) || calls.empty()) return false;
  if (cut_) return true;
  const Json call = Json::Parse(whole, "The reply");
  return text.empty() && trial.last_tool()->schema.Accepts(*call.Find("parameters"));
}

}  // namespace lodger
