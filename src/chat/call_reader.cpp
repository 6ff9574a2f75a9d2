#include "chat/call_reader.h"

#include <algorithm>

#include "chat/call_ids.h"

namespace lodger {

bool CallReader::Read(std::string_view& text, std::vector<CallDelta>& deltas) {
  while (!text.empty() && Step(text, deltas)) {
  }
  return place_ != Place::kLost;
}

// False if it needs more text, or is lost.
bool CallReader::Step(std::string_view& text, std::vector<CallDelta>& deltas) {
  const CallFormat& format = *plan_.format;
  switch (place_) {
    case Place::kOpening:
      return Expect(text, format.opening, Place::kName);
    case Place::kName:
      return ReadName(text, deltas);
    case Place::kAfterName:
      return Expect(text, {format.after_name}, Place::kArguments);
    case Place::kArguments:
      return ReadArguments(text, deltas);
    case Place::kAfterArguments:
      return Expect(text, format.after_arguments, Place::kAfterCall);
    case Place::kAfterCall: {
      const Fit more = format.between.empty() ? Fit::kNo : Take(text, format.between);
      if (more == Fit::kNo) return Expect(text, {format.closing}, Place::kClosed);
      if (more == Fit::kWhole) place_ = Place::kName;
      return more == Fit::kWhole;
    }
    case Place::kClosed:
    case Place::kLost:
      break;
  }
  place_ = Place::kLost;
  return false;
}

CallReader::Fit CallReader::Take(std::string_view& text, std::string_view part) const {
  const std::string wanted = plan_.markers.Flagged(part);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (i == text.size()) return Fit::kSoFar;
    if (wanted[i] == CallFormat::kAnyAlphanumeric ? !IsAlphanumeric(text[i]) : wanted[i] != text[i]) return Fit::kNo;
  }
  text.remove_prefix(wanted.size());
  return Fit::kWhole;
}

bool CallReader::Expect(std::string_view& text, const Spellings& spellings, Place next) {
  Fit best = Fit::kNo;
  for (const std::string_view spelling : spellings) {
    if (best != Fit::kWhole) best = std::max(best, Take(text, spelling));
  }
  if (best != Fit::kSoFar) place_ = best == Fit::kWhole ? next : Place::kLost;
  return best == Fit::kWhole;
}

bool CallReader::ReadName(std::string_view& text, std::vector<CallDelta>& deltas) {
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, IsNameByte));
  if (name.size() == text.size()) return false;
  const auto tool = std::ranges::find(plan_.tools, name, &CallableTool::name);
  place_ = tool != plan_.tools.end() ? Place::kAfterName : Place::kLost;
  if (place_ == Place::kLost) return false;
  text.remove_prefix(name.size());
  tool_ = &*tool;
  if (plan_.format->arguments == ArgumentStyle::kTags) {
    tags_.emplace(*tool_);
  } else {
    value_.emplace(plan_.format->arguments);
  }
  deltas.push_back({count_, CallId(plan_.id_seed, count_), tool_->name});
  ++count_;
  return true;
}

bool CallReader::ReadArguments(std::string_view& text, std::vector<CallDelta>& deltas) {
  std::string json;
  const bool ended = tags_ ? tags_->Read(text, json) : value_->Read(text, json);
  if (!json.empty()) {
    if (deltas.empty()) deltas.push_back({count_ - 1});
    deltas.back().arguments += json;
  }
  if (ended) place_ = Place::kAfterArguments;
  return ended;
}

}  // namespace lodger
