#include "chat/reply_text.h"

#include <algorithm>

#include "base/utf8.h"

namespace lodger {

uint32_t ReplyText::Stop::Advance(uint32_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = fallback[length];
  return text[length] == byte ? length + 1 : 0;
}

ReplyText::ReplyText(const std::vector<std::string>& stops, bool strip_leading_space)
    : strip_space_(strip_leading_space) {
  for (const std::string& text : stops) {
    Stop& stop = stops_.emplace_back(Stop{text, std::vector<uint32_t>(text.size())});
    for (size_t i = 2; i < text.size(); ++i) stop.fallback[i] = stop.Advance(stop.fallback[i - 1], text[i - 1]);
  }
}

const std::string* ReplyText::FindStop(std::string_view text) const {
  const auto stop = std::ranges::find(stops_, text, &Stop::text);
  return stop != stops_.end() ? &stop->text : nullptr;
}

void ReplyText::Append(std::string_view bytes) {
  if (bytes.empty() || stopped()) return;
  if (strip_space_ && bytes.front() == ' ') bytes.remove_prefix(1);
  strip_space_ = false;
  undecoded_ += bytes;
  Decode(false);
}

void ReplyText::Flush() {
  if (!stopped()) Decode(true);
  strip_space_ = false;
  for (Stop& stop : stops_) stop.matched = 0;
  held_ = 0;
}

void ReplyText::Decode(bool at_end) {
  const size_t from = text_.size();
  size_t at = 0;
  while (at < undecoded_.size()) {
    const Utf8Char next = DecodeUtf8(undecoded_, at);
    if (next.cut_short && !at_end) break;
    AppendUtf8(text_, next.code);
    at += next.size;
  }
  undecoded_.erase(0, at);
  Match(from);
}

void ReplyText::Match(size_t from) {
  size_t end = text_.size();
  held_ = 0;
  for (Stop& stop : stops_) {
    for (size_t at = from; at < text_.size(); ++at) {
      stop.matched = stop.Advance(stop.matched, text_[at]);
      if (stop.matched < stop.text.size()) continue;
      if (const size_t start = at + 1 - stop.text.size(); start < end) {
        end = start;
        stop_ = &stop.text;
      }
      break;
    }
    held_ = std::max<size_t>(held_, stop.matched);
  }
  if (stopped()) {
    text_.resize(end);
    held_ = 0;
  }
}

}  // namespace lodger
