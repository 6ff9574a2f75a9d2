#include "text/template/text.h"

#include <algorithm>
#include <utility>

namespace lodger::jinja {
namespace {

bool IsContinuation(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

// Pays for the bytes that it compares, which keeps a search for "aa...ab" in "aa...a" within the budget.
bool MatchesAt(Budget& budget, std::string_view text, size_t at, std::string_view part) {
  size_t same = 0;
  while (same < part.size() && text[at + same] == part[same]) ++same;
  budget.Scan(same);
  return same == part.size();
}

}  // namespace

void Text::Reserve(uint64_t capacity) {
  if (capacity <= capacity_) return;
  charge_.Add(capacity - capacity_, 2);
  auto data = std::make_unique_for_overwrite<char[]>(2 * capacity);
  std::copy_n(data_.get(), size_, data.get());
  std::copy_n(data_.get() + capacity_, size_, data.get() + capacity);
  data_ = std::move(data);
  capacity_ = capacity;
}

void Text::MakeRoom(uint64_t more) {
  if (more > capacity_ - size_) Reserve(std::max<uint64_t>(size_ + more, capacity_ + capacity_ / 2 + 16));
  budget().Scan(more);
}

void Text::Append(TextView text) {
  MakeRoom(text.size());
  std::copy_n(text.bytes.data(), text.size(), data_.get() + size_);
  std::copy_n(text.marks, text.size(), data_.get() + capacity_ + size_);
  size_ += text.size();
  ascii_ = ascii_ && text.ascii;
}

void Text::Append(std::string_view bytes, bool trusted) {
  MakeRoom(bytes.size());
  std::copy_n(bytes.data(), bytes.size(), data_.get() + size_);
  std::fill_n(data_.get() + capacity_ + size_, bytes.size(), static_cast<char>(trusted));
  size_ += bytes.size();
  ascii_ = ascii_ && std::all_of(bytes.begin(), bytes.end(), [](char byte) { return (byte & 0x80) == 0; });
}

void Text::Repeat(TextView text, int64_t count) {
  if (count <= 0 || text.size() == 0) return;
  Charge(budget()).Add(count, text.size());  // refuses at once, and rules out an overflow below
  MakeRoom(count * text.size());
  for (int64_t i = 0; i < count; ++i) Append(text);
}

void Text::Fill(char byte, int64_t count, bool trusted) {
  const char mark = static_cast<char>(trusted);
  Repeat({{&byte, 1}, &mark}, count);
}

MarkedText Text::ToMarked() const {
  const TextView text = view();
  MarkedText marked{std::string(text.bytes), {}};
  const std::string_view marks(text.marks, size_);
  for (size_t begin = marks.find('\1'); begin != kNowhere;) {
    const size_t end = std::min(marks.find('\0', begin), size_);
    marked.trusted.push_back({begin, end});
    begin = marks.find('\1', end);
  }
  return marked;
}

size_t NextCharacter(std::string_view text, size_t at) {
  ++at;
  while (at < text.size() && IsContinuation(text[at])) ++at;
  return at;
}

size_t PreviousCharacter(std::string_view text, size_t at) {
  --at;
  while (at > 0 && IsContinuation(text[at])) --at;
  return at;
}

int64_t CountCharacters(Budget& budget, TextView text) {
  const auto size = static_cast<int64_t>(text.size());
  if (text.ascii) return size;
  budget.Scan(text.size());
  return size - std::count_if(text.bytes.begin(), text.bytes.end(), IsContinuation);
}

size_t OffsetOf(Budget& budget, TextView text, int64_t index) {
  const auto size = static_cast<int64_t>(text.size());
  if (index >= size || index < -size) return kNowhere;
  if (text.ascii) return index < 0 ? size + index : index;
  budget.Scan(index < 0 ? -index : index);
  size_t at = index < 0 ? text.size() : 0;
  for (; index > 0 && at < text.size(); --index) at = NextCharacter(text.bytes, at);
  for (; index < 0 && at > 0; ++index) at = PreviousCharacter(text.bytes, at);
  return index == 0 && at < text.size() ? at : kNowhere;
}

size_t ClampedOffsetOf(Budget& budget, TextView text, int64_t index) {
  const size_t at = OffsetOf(budget, text, index);
  if (at != kNowhere) return at;
  return index < 0 ? 0 : text.size();
}

size_t Find(Budget& budget, std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from <= text.size() ? from : kNowhere;
  while (from + part.size() <= text.size()) {
    const size_t at = std::min(text.find(part[0], from), text.size());
    budget.Scan(at - from);
    if (at + part.size() > text.size()) break;
    if (MatchesAt(budget, text, at, part)) return at;
    from = at + 1;
  }
  return kNowhere;
}

size_t FindLast(Budget& budget, std::string_view text, std::string_view part) {
  if (part.size() > text.size()) return kNowhere;
  for (size_t at = text.size() - part.size() + 1; at-- > 0;) {
    if (MatchesAt(budget, text, at, part)) return at;
  }
  return kNowhere;
}

void AppendHtmlEscaped(Text& out, TextView text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::string_view kEntities = "&amp;&lt; &gt; &#34;&#39;";  // five columns each
  for (size_t begin = 0; begin < text.size();) {
    const size_t at = std::min(text.bytes.find_first_of(kSpecial, begin), text.size());
    out.Append(text.Sub(begin, at));
    if (at == text.size()) break;
    const std::string_view entity = kEntities.substr(5 * kSpecial.find(text.bytes[at]));
    out.Append(entity.substr(0, entity.find(';') + 1), text.trusted(at));
    begin = at + 1;
  }
}

}  // namespace lodger::jinja
