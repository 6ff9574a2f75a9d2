// UTF-8 text in which every byte carries its origin, and the string algorithms that keep it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "text/marked_text.h"
#include "text/template/budget.h"

namespace lodger::jinja {

inline constexpr size_t kNowhere = std::string_view::npos;

struct TextView {
  std::string_view bytes;
  const char* marks = nullptr;  // one for each byte, non-zero if it is trusted
  bool ascii = true;            // if set, bytes are characters

  size_t size() const { return bytes.size(); }
  bool trusted(size_t at) const { return marks[at] != 0; }
  TextView Sub(size_t begin, size_t end) const { return {bytes.substr(begin, end - begin), marks + begin, ascii}; }
  TextView From(size_t begin) const { return Sub(begin, size()); }
};

// A buffer that only grows. Views of it stay valid while what is appended fits.
class Text {
 public:
  explicit Text(Budget& budget) : charge_(budget) {}

  void Reserve(uint64_t capacity);
  bool Fits(size_t more) const { return more <= capacity_ - size_; }
  void Append(TextView text);
  void Append(std::string_view bytes, bool trusted);
  void Repeat(TextView text, int64_t count);
  void Fill(char byte, int64_t count, bool trusted);

  TextView view() const { return {{data_.get(), size_}, data_.get() + capacity_, ascii_}; }
  size_t size() const { return size_; }
  Budget& budget() const { return charge_.budget(); }
  MarkedText ToMarked() const;

 private:
  void MakeRoom(uint64_t more);

  Charge charge_;
  std::unique_ptr<char[]> data_;  // `capacity_` bytes, then as many marks
  size_t size_ = 0;
  size_t capacity_ = 0;
  bool ascii_ = true;
};

// The offsets of the characters after and before the one at byte `at`.
size_t NextCharacter(std::string_view text, size_t at);
size_t PreviousCharacter(std::string_view text, size_t at);

int64_t CountCharacters(Budget& budget, TextView text);

// The offset of a character, counted from the end if `index` is negative. An index past either end gives kNowhere.
size_t OffsetOf(Budget& budget, TextView text, int64_t index);
// As a slice's bound: an index past an end gives that end.
size_t ClampedOffsetOf(Budget& budget, TextView text, int64_t index);

size_t Find(Budget& budget, std::string_view text, std::string_view part, size_t from = 0);
size_t FindLast(Budget& budget, std::string_view text, std::string_view part);

// Writes HTML's five special characters as MarkupSafe does.
void AppendHtmlEscaped(Text& out, TextView text);

}  // namespace lodger::jinja
