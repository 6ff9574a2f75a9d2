#include "runtime/drop_oldest.h"

#include <algorithm>
#include <span>
#include <utility>

#include "chat/message.h"
#include "text/template/characters.h"

namespace lodger {
namespace {

constexpr size_t kMostTrials = 3;
constexpr size_t kFrameTokens = 4;  // what a template usually puts around a message

using Messages = std::span<const Json>;

bool IsInstruction(const Json& message) { return SpeakerOf(message) == "system" || SpeakerOf(message) == "developer"; }

// A turn begins where the user takes the word, unless results of earlier calls are still to come.
std::vector<size_t> TurnStarts(Messages messages) {
  std::vector<size_t> starts;
  bool results_follow = false;
  for (size_t i = messages.size(); i-- > 1;) {
    const std::string& speaker = SpeakerOf(messages[i]);
    if (speaker == "assistant" || speaker == "model") {
      results_follow = false;
    } else if (speaker != "user") {
      results_follow = results_follow || !IsInstruction(messages[i]);
    } else if (!results_follow && SpeakerOf(messages[i - 1]) != "user") {
      starts.push_back(i);
    }
  }
  std::ranges::reverse(starts);
  return starts;
}

// Most templates leave out the reasoning of earlier turns.
bool ShowsReasoning(Messages earlier, std::string_view prompt) {
  constexpr size_t kSampleBytes = 48;
  for (const Json& message : earlier) {
    const Json* reasoning = ReasoningOf(message);
    if (reasoning == nullptr || !reasoning->is_string()) continue;
    const std::string_view text = jinja::WithoutTrailingSpace(reasoning->AsString(""));
    if (text.empty()) continue;
    return prompt.find(text.substr(jinja::SkipSpace(text, 0), kSampleBytes)) != std::string_view::npos;
  }
  return false;
}

// Estimates tokens without the template, so that a message weighs the same in every request.
struct MessageScales {
  size_t Weigh(const Json* value) const {
    if (value == nullptr) return 0;
    return tokenizer.Encode(value->is_string() ? value->AsString("") : value->Dump(), {}).size();
  }

  size_t Weigh(Messages messages) const {
    size_t weight = 0;
    for (const Json& message : messages) {
      weight += tokenizer.Encode(ContentOf(message), {}).size();
      weight += kFrameTokens + Weigh(message.Given("tool_calls")) + (with_reasoning ? Weigh(ReasoningOf(message)) : 0);
    }
    return weight;
  }

  const Tokenizer& tokenizer;
  bool with_reasoning;
};

size_t CountOpening(Messages messages) { return std::ranges::find_if_not(messages, IsInstruction) - messages.begin(); }

// The request with its opening instructions, and then `rest`.
Json WithTurns(const Json& body, Messages rest) {
  Json::Object shorter;
  for (const auto& [key, value] : body.AsObject("")) {
    if (key != "messages") {
      shorter.emplace_back(key, value);
      continue;
    }
    const Messages all = value.AsArray("");
    Json::Array kept(all.data(), all.data() + CountOpening(all));
    kept.insert(kept.end(), rest.begin(), rest.end());
    shorter.emplace_back(key, std::move(kept));
  }
  return shorter;
}

struct TurnCut {
  size_t messages = 0;  // before it
  double weight = 0;
};

std::vector<TurnCut> CutsAt(std::span<const size_t> starts, Messages chat, const MessageScales& scales) {
  std::vector<TurnCut> cuts;
  TurnCut cut;
  for (const size_t start : starts) {
    cut = {start, cut.weight + static_cast<double>(scales.Weigh(chat.first(start).subspan(cut.messages)))};
    cuts.push_back(cut);
  }
  return cuts;
}

// The weight from one mark to the next, for about `tokens`. The rate drifts as a chat grows, so only its nearest power
// of two counts: that seldom changes, and then half of the marks stay.
double MarkSpacing(size_t tokens, double rate) {
  constexpr double kHighest = 4.0 / 3;
  double factor = 1;
  while (rate * factor > kHighest) factor /= 2;
  while (rate * factor <= kHighest / 2) factor *= 2;
  return factor * static_cast<double>(tokens);
}

}  // namespace

ReadyPrompt DropOldest(const Json& body, const ChatRoom& room, const Tokenizer& tokenizer,
                       const std::function<ReadyPrompt(const Json& body)>& render) {
  const size_t context = room.context;
  const size_t for_reply = room.max_tokens ? std::min<size_t>(*room.max_tokens, context / 2) : context / 4;
  const size_t most = context - std::max<size_t>(for_reply, 1);
  ReadyPrompt whole = render(body);  // which has checked the messages
  if (whole.ids.size() <= most) return whole;

  const Messages messages = body.Find("messages")->AsArray("");
  const size_t opening = CountOpening(messages);
  const Messages chat = messages.subspan(opening);
  const std::vector<size_t> starts = TurnStarts(chat);
  if (starts.empty()) return whole;
  const auto without = [&](size_t count) {
    ReadyPrompt prompt = render(WithTurns(body, chat.subspan(count)));
    prompt.dropped_messages = count;
    return prompt;
  };
  ReadyPrompt least = without(starts.back());
  if (least.ids.size() >= most) return least;

  // Clients vary "max_tokens" from turn to turn, which must seldom move the marks.
  const MessageScales scales = {tokenizer, ShowsReasoning(chat.first(starts.back()), whole.chat.text.text)};
  const size_t fixed = scales.Weigh(messages.first(opening)) + scales.Weigh(body.Given("tools")) +
                       scales.Weigh(body.Given("documents")) + context / (for_reply > context / 4 ? 2 : 4);
  const std::vector<TurnCut> cuts = CutsAt(starts, chat, scales);

  // The last rendering that was too long tells how many tokens a unit of weight stands for.
  const auto weight_after = [&](const TurnCut& cut) { return cuts.back().weight - cut.weight; };
  const auto added = [&](size_t tokens) { return static_cast<double>(tokens - least.ids.size()); };
  double rate = added(whole.ids.size()) / weight_after({});
  const double spacing = MarkSpacing(std::max((context - std::min(context, fixed)) / 2, context / 16 + 1), rate);
  uint64_t marks = 0;
  for (size_t i = 0, trials = 0; i + 1 < cuts.size() && trials < kMostTrials; ++i) {
    const auto passed = static_cast<uint64_t>(cuts[i].weight / spacing);
    if (std::exchange(marks, passed) == passed || rate * weight_after(cuts[i]) > added(most)) continue;
    ReadyPrompt prompt = without(cuts[i].messages);
    if (prompt.ids.size() <= most) return prompt;
    rate = added(prompt.ids.size()) / weight_after(cuts[i]);
    ++trials;
  }
  return least;
}

Json WithNoRealTurn(const Json& body) {
  const Json question = Json::Object{{"role", "user"}, {"content", "\x7f"}};
  return WithTurns(body, {&question, 1});
}

}  // namespace lodger
