#include "chat/reply_plan.h"

#include <algorithm>

#include "chat/call_ids.h"
#include "chat/reply_grammar.h"
#include "text/grammar/budget.h"

namespace lodger {
namespace {

bool IsControlToken(const Tokenizer& tokenizer, int32_t id) { return id < tokenizer.size() && tokenizer.IsControl(id); }

bool Mentions(std::string_view source, const ReasoningFormat& format) {
  return source.find(format.open) != std::string_view::npos || source.find(format.close) != std::string_view::npos;
}

ReasoningFormat ReasoningFormatOf(std::string_view source, const MarkerTokens& markers) {
  for (const ReasoningFormat& format : kReasoningFormats) {
    if (Mentions(source, format)) return format;
  }
  for (const ReasoningFormat& format : kReasoningFormats) {
    if (markers.IdOf(format.close)) return format;
  }
  return kReasoningFormats.front();
}

// What follows the prompt's last control token, other than markers, as a reader would see it.
std::string LastTurnOf(std::span<const int32_t> prompt, const ReplyVocabulary& vocabulary) {
  const auto marker_of = [&](int32_t id) { return vocabulary.markers().MarkerOf(id); };
  auto start = prompt.end();
  while (start != prompt.begin() &&
         !(IsControlToken(vocabulary.tokenizer(), start[-1]) && marker_of(start[-1]).empty())) {
    --start;
  }
  std::string text;
  for (const int32_t id : std::span(start, prompt.end())) {
    if (!marker_of(id).empty()) text += MarkerTokens::kFlag;
    text += vocabulary.tokenizer().Piece(id);
  }
  return text;
}

void PlanReasoning(const Request& request, const ReplyPrompt& prompt, const ReplyVocabulary& vocabulary,
                   ReplyPlan& plan) {
  ReasoningFormat& format = plan.reasoning_format = ReasoningFormatOf(prompt.template_source, plan.markers);
  const std::string turn = LastTurnOf(prompt.tokens, vocabulary);
  // The text after the last such marker. Unless the reply goes on from a text, a marker with more after it is a user's.
  const auto after = [&](std::string_view marker) -> std::optional<std::string_view> {
    const std::string flagged = plan.markers.Flagged(marker);
    const size_t at = turn.rfind(flagged);
    if (at == std::string::npos) return std::nullopt;
    const std::string_view rest = std::string_view(turn).substr(at + flagged.size());
    const bool at_end = rest == format.label || rest.find_first_not_of(" \n") == std::string_view::npos;
    return at_end || request.continues_text ? std::optional(rest) : std::nullopt;
  };
  const std::optional<std::string_view> opened = after(format.open);
  const std::optional<std::string_view> closed = after(format.close);
  if (opened && (!closed || opened->size() < closed->size())) {
    plan.reasoning = ReplyPlan::Reasoning::kOpen;
    if (!opened->empty()) format.label = "";
    return;
  }

  // To a model that does not reason, an opening tag would be a way out of its constraint, and one that never ends.
  // A tag that is only text could also be the start of what a pattern asks for.
  const ReplyOptions& options = request.reply;
  const bool ambiguous = options.constraint && !options.constraint->is_json() && !plan.markers.IdOf(format.open);
  const bool expected = Mentions(prompt.template_source, format) && !closed && !request.continues_text;
  if (!plan.constrained || (expected && !ambiguous)) plan.reasoning = ReplyPlan::Reasoning::kMay;
}

// These formats have no way to quote a key.
void RequireWritableKey(std::string_view key, const CallFormat& format, std::string_view path) {
  const bool tags = format.arguments == ArgumentStyle::kTags;
  if (tags ? key.find_first_of(">\n") == std::string_view::npos
           : key.find('=') == std::string_view::npos && key.find_first_of(" )") != 0 && !key.empty()) {
    return;
  }
  Fail(ErrorCode::kUnsupported, path, " has the property ", Quoted(key), ", which this model's format for calls (",
       format.name, ") cannot write. Rename it.");
}

CallableTool CallableOf(const ToolDefinition& definition, const CallFormat& format, grammar::Budget& total) {
  const Json none = Json::Object();
  const grammar::Schema given(definition.parameters != nullptr ? *definition.parameters : none,
                              definition.parameters_path, &total);
  CallableTool tool{definition.name, given.OnlyObjects(&total).Closed()};
  if (format.arguments == ArgumentStyle::kTags || format.arguments == ArgumentStyle::kKeywords) {
    tool.properties = tool.schema.Properties(&total);
    for (const auto& property : tool.properties) RequireWritableKey(property.name, format, definition.parameters_path);
  }
  return tool;
}

}  // namespace

// The space that SentencePiece puts before a text is no part of it, but a space after earlier text is.
ReplyPlan PlanPlainReply(const Request& request, std::span<const int32_t> prompt, const Tokenizer& tokenizer) {
  const auto is_control = [&](int32_t id) { return IsControlToken(tokenizer, id); };
  return {.strip_space =
              tokenizer.strips_leading_space() && (!request.continues_text || std::ranges::all_of(prompt, is_control))};
}

ReplyPlan PlanReply(const Request& request, const ReplyPrompt& prompt, const ReplyVocabulary& vocabulary) {
  const ReplyOptions& options = request.reply;
  ReplyPlan plan = PlanPlainReply(request, prompt.tokens, vocabulary.tokenizer());
  plan.parse = true;
  plan.markers = vocabulary.markers();
  plan.constrained = options.constraint || !options.tools.empty();
  PlanReasoning(request, prompt, vocabulary, plan);
  if (options.constraint) plan.answer = ReplyPlan::Answer::kDocument;
  if (options.choice == ToolChoice::kRequired) plan.answer = ReplyPlan::Answer::kNone;
  if (!options.tools.empty()) {
    plan.format = prompt.format;
    plan.id_seed = CallIdSeed(request.sampling.seed, prompt.tokens);
  }
  grammar::Budget checking;
  for (size_t i = 0; i < options.tools.size(); ++i) {
    CallableTool tool = CallableOf(options.tools[i], *plan.format, checking);
    if (options.may_call() && options.named.value_or(i) == i) plan.tools.push_back(std::move(tool));
  }
  if (plan.constrained) plan.grammar = BuildReplyGrammar(plan, options, vocabulary.trie());
  return plan;
}

}  // namespace lodger
