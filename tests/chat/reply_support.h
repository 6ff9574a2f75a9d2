// Runs a reply through its grammar and its reader, cut into tokens in many ways.
#pragma once

#include <map>
#include <optional>
#include <random>

#include "base/utf8.h"
#include "chat/reply_reader.h"
#include "chat/tool_prompt.h"
#include "support/testing.h"
#include "text/grammar/matcher.h"

namespace lodger::testing {

// In a test's reply this letter is dropped, so that a marker broken by it is ordinary text.
inline constexpr std::string_view kBreak = "Ж";

struct VocabularyStyle {
  bool markers = true;  // whether they are tokens
  bool strips_space = false;
};

// The bytes, the markers, and each short piece of one reply.
class PieceTokenizer final : public Tokenizer {
 public:
  static constexpr size_t kLongest = 7;

  PieceTokenizer(std::string_view reply, VocabularyStyle style) : style_(style) {
    for (int byte = 0; byte < 256; ++byte) Learn(std::string(1, static_cast<char>(byte)));
    if (style.markers) {
      markers_.assign(kCallMarkers.begin(), kCallMarkers.end());
      for (const ReasoningFormat& format : kReasoningFormats)
        markers_.insert(markers_.end(), {format.open, format.close});
    }
    pieces_.insert(pieces_.end(), markers_.begin(), markers_.end());
    for (const Run& run : RunsOf(reply)) {
      for (size_t at = 0; at < run.text.size(); ++at) {
        for (size_t length = 2; length <= kLongest; ++length) Learn(run.text.substr(at, length));
      }
    }
  }

  // With pieces of random lengths up to `longest`.
  std::vector<int32_t> Cut(std::string_view reply, size_t longest, std::mt19937& random) const {
    std::vector<int32_t> tokens;
    for (const Run& run : RunsOf(reply)) {
      for (size_t at = 0, length = 0; at < run.text.size(); at += length) {
        length = 1 + random() % longest;
        if (!ids_.contains(run.text.substr(at, length))) length = 1;
        tokens.push_back(ids_.at(run.text.substr(at, length)));
      }
      if (run.marker) tokens.push_back(*run.marker);
    }
    return tokens;
  }

  int32_t size() const override { return static_cast<int32_t>(pieces_.size()); }
  const SpecialTokens& special() const override { return special_; }
  // As in Qwen's vocabulary, its tags are tokens but no control tokens.
  bool IsControl(int32_t id) const override {
    const std::string_view piece = Piece(id);
    return id >= 256 && static_cast<size_t>(id) < 256 + markers_.size() && !piece.ends_with("think>") &&
           piece != "<tool_call>" && piece != "</tool_call>";
  }
  std::string_view Spelling(int32_t id) const override { return Piece(id); }
  std::vector<int32_t> Encode(std::string_view text, std::span<const ByteRange> /*trusted*/) const override {
    std::mt19937 random;
    return Cut(text, 1, random);
  }
  std::string_view Piece(int32_t id) const override { return pieces_.at(id); }
  bool strips_leading_space() const override { return style_.strips_space; }
  Json ToGgufMetadata() const override { return {}; }

 private:
  struct Run {
    std::string text;
    std::optional<int32_t> marker;
  };

  void Learn(const std::string& piece) {
    const bool is_marker = std::ranges::count(markers_, piece) > 0;
    const auto opens = [&](const ReasoningFormat& format) { return piece == format.open; };
    if (is_marker || std::ranges::any_of(kReasoningFormats, opens)) return;
    if (ids_.emplace(piece, size()).second) pieces_.push_back(piece);
  }

  std::vector<Run> RunsOf(std::string_view text) const {
    std::vector<Run> runs(1);
    while (!text.empty()) {
      const size_t marker = text[0] == '<' || text[0] == '[' ? MarkerAt(text, markers_) : markers_.size();
      if (marker < markers_.size()) {
        runs.back().marker = static_cast<int32_t>(256 + marker);
        runs.emplace_back();
        text.remove_prefix(markers_[marker].size());
      } else if (text.starts_with(kBreak)) {
        text.remove_prefix(kBreak.size());
      } else {
        runs.back().text += text[0];
        text.remove_prefix(1);
      }
    }
    return runs;
  }

  VocabularyStyle style_;
  SpecialTokens special_;
  std::vector<std::string_view> markers_;
  std::vector<std::string> pieces_;
  std::map<std::string, int32_t> ids_;
};

// {"reasoning", "text", "calls": [[name, arguments]]}, which must be the same for every cut; null if the grammar
// refuses the reply. `early` receives the text that was ready before the end.
inline Json ReadReply(const std::string& source, const Json& body, std::string_view reply, VocabularyStyle style = {},
                      std::string* early = nullptr) {
  const PieceTokenizer tokenizer(reply, style);
  const Request request = ParseRequest(body, {}, 1);
  const ChatTemplate chat({{"default", source}}, Json::Object{{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  const ChatPrompt prompt = RenderChat(chat, body, request.reply, UnusedInput::kAllow);
  const std::string_view whole = prompt.text.text;
  const std::vector<int32_t> tail =
      tokenizer.Encode(whole.substr(whole.size() - std::min<size_t>(whole.size(), 40)), {});
  const ReplyPlan plan = PlanReply(request, {tail, source, prompt.format}, ReplyVocabulary(tokenizer, {}));

  std::mt19937 random(1);
  std::optional<std::string> first;
  Json result;
  for (size_t round = 0; round < 2 * PieceTokenizer::kLongest; ++round) {
    std::optional<grammar::Matcher> matcher;
    if (plan.grammar && round % 6 == 0) matcher.emplace(plan.grammar);
    ReplyReader reader(plan, request.stop);
    std::string reasoning;
    std::string text;
    std::vector<CallDelta> calls;
    const auto take = [&] {
      const ReplyParts parts = reader.TakeReady();
      reasoning += parts.reasoning;
      text += parts.text;
      EXPECT_EQ(FindBrokenUtf8(parts.reasoning + " " + parts.text), std::string::npos);
      for (const CallDelta& delta : parts.calls) {
        EXPECT_EQ(FindBrokenUtf8(delta.arguments), std::string::npos);
        if (!delta.id.empty()) calls.push_back({delta.index, delta.id, delta.name});
        ASSERT_EQ(delta.index + 1, calls.size());
        calls.back().arguments += delta.arguments;
      }
    };
    for (const int32_t token : tokenizer.Cut(reply, 1 + round % PieceTokenizer::kLongest, random)) {
      if (matcher && !matcher->Allows(token)) return {};
      if (matcher) matcher->Advance(token);
      if (reader.stop() == nullptr) reader.Add(token, tokenizer.Piece(token), false);
      if (round % 2 == 0) take();
    }
    if (matcher && !matcher->CanEnd()) return {};
    take();
    if (early != nullptr) *early = Concat(text, calls.empty() ? "" : calls.back().arguments);
    reader.Finish(false);
    take();

    std::string bytes = Concat(reasoning, '|', text);
    Json::Array parsed;
    for (const CallDelta& call : calls) {
      bytes += Concat('|', call.id, call.name, call.arguments);
      parsed.emplace_back(Json::Array{call.name, Json::Parse(call.arguments, call.arguments)});
    }
    EXPECT_EQ(bytes, first.value_or(bytes));
    first = bytes;
    result = Json::Object{{"reasoning", reasoning}, {"text", text}, {"calls", parsed}};
  }
  return result;
}

}  // namespace lodger::testing
