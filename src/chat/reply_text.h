// Turns the bytes of a reply's tokens into text that can be shown: whole characters, and nothing of a stop string.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lodger {

class ReplyText {
 public:
  // `stops` are valid UTF-8, and none is empty.
  ReplyText(const std::vector<std::string>& stops, bool strip_leading_space);
  ReplyText(const ReplyText&) = delete;
  ReplyText& operator=(const ReplyText&) = delete;

  // Broken UTF-8 becomes U+FFFD. Once a stop string is complete, the text ends before the match that begins first.
  void Append(std::string_view bytes);
  // Lets go of what was held back, at the end or before something that is not text.
  void Flush();
  bool stopped() const { return stop_ != nullptr; }
  const std::string* stop() const { return stop_; }
  const std::string* FindStop(std::string_view text) const;

  // The text that is certain and has not been taken.
  std::string_view ready() const { return std::string_view(text_).substr(0, text_.size() - held_); }
  void DropReady() noexcept { text_.erase(0, text_.size() - held_); }

 private:
  // Knuth, Morris and Pratt's matcher.
  struct Stop {
    std::string text;
    std::vector<uint32_t> fallback;  // for each matched length, the longest shorter one that ends the same way
    uint32_t matched = 0;

    uint32_t Advance(uint32_t length, char byte) const;
  };

  void Decode(bool at_end);
  void Match(size_t from);

  std::vector<Stop> stops_;
  bool strip_space_;
  const std::string* stop_ = nullptr;
  std::string undecoded_;
  std::string text_;
  size_t held_ = 0;  // bytes at the end of text_ that may begin a stop string
};

}  // namespace lodger
