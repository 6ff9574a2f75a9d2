// How each family writes its reasoning and its tool calls. The grammar and the reader both follow from these tables.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace lodger {

struct ReasoningFormat {
  std::string_view open;
  std::string_view label;  // follows `open`, and is no part of the reasoning
  std::string_view close;
  uint32_t gap = 0;  // line feeds between `close` and the answer
};

inline constexpr std::array<ReasoningFormat, 3> kReasoningFormats = {{
    {"<think>", "\n", "</think>", 2},
    {"[THINK]", "", "[/THINK]", 0},
    {"<|channel>", "thought\n", "<channel|>", 0},
}};

// Wherever a format has one of these, it means the control token, if the vocabulary has it as one.
inline constexpr std::string_view kGemmaQuote = "<|\"|>";
inline constexpr auto kCallMarkers = std::to_array<std::string_view>(
    {"<tool_call>", "</tool_call>", "<|python_tag|>", "[TOOL_CALLS]", "[ARGS]", "<|tool_call>", "<tool_call|>",
     kGemmaQuote, "<|tool_call_start|>", "<|tool_call_end|>"});

// The first of `markers` that `text` begins with, or their number.
size_t MarkerAt(std::string_view text, std::span<const std::string_view> markers);

enum class ArgumentStyle : uint8_t {
  kJson,      // {"city": "Oslo", "days": 2}
  kTags,      // <parameter=city>\nOslo\n</parameter>\n<parameter=days>\n2\n</parameter>\n
  kGemma,     // {city:<|"|>Oslo<|"|>,days:2}
  kKeywords,  // (city="Oslo", days=2)
};

inline constexpr std::string_view kTagOpen = "<parameter=";
inline constexpr std::string_view kTagKeyEnd = ">\n";
inline constexpr std::string_view kTagClose = "\n</parameter>";  // and then a line feed

// Alternatives, of which none begins another. The first is the one that the family's template writes.
class Spellings {
 public:
  template <class... Texts>
  constexpr Spellings(const Texts&... texts)  // NOLINT(google-explicit-constructor): so that the table reads as lists
      : texts_{std::string_view(texts)...}, size_(sizeof...(texts)) {}

  const std::string_view* begin() const { return texts_.data(); }
  const std::string_view* end() const { return texts_.data() + size_; }
  std::string_view front() const { return texts_.front(); }

 private:
  std::array<std::string_view, 4> texts_;
  size_t size_;
};

// Calls are: opening, call, any number of (between, call), closing. A call is: name, after_name, arguments,
// after_arguments.
struct CallFormat {
  static constexpr char kAnyAlphanumeric = '#';

  std::string_view name;
  Spellings signs;     // a template that has all of these uses the format
  Spellings triggers;  // what ends the reply's text; each opening begins with one
  Spellings opening;
  std::string_view after_name;
  ArgumentStyle arguments = ArgumentStyle::kJson;
  Spellings after_arguments{""};
  std::string_view between;  // empty if a reply has only one call
  std::string_view closing;

  bool only_at_start = false;   // elsewhere a trigger is text
  bool short_ids = false;       // the template wants ids of nine letters and digits
  bool text_ends_turn = false;  // the template closes the turn after a message that has both calls and text
};

// Null if the template shows none that we know.
const CallFormat* RecogniseCallFormat(std::string_view template_source);
// For such templates. It is Hermes's, which small models have seen most.
const CallFormat& GenericCallFormat();

// Whether a tool's name may have this byte. No format goes on from a name with one that it may.
bool IsNameByte(char byte);
bool IsAlphanumeric(char byte);

}  // namespace lodger
