// A request, taken as far as its prompt and its plan, and then a reply to it, sampled and parsed. In place of a model,
// the logits favour the tokens of the part "reply".
#include <algorithm>

#include "base/utf8.h"
#include "fuzz/target.h"
#include "runtime/bench.h"
#include "runtime/blueprint.h"
#include "runtime/drop_oldest.h"
#include "runtime/generation.h"
#include "runtime/landmarks.h"
#include "runtime/model_text.h"
#include "runtime/pooled_texts.h"

namespace lodger::fuzz {
namespace {

constexpr int32_t kRoomForChat = 300;  // so that some chats drop turns
constexpr size_t kMostReplyTokens = 200;

// Each byte, and the markers of every family.
std::unique_ptr<Tokenizer> MarkerTokenizer() {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  Json::Object vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    vocabulary.emplace_back(Concat("<0x", kDigits[byte / 16], kDigits[byte % 16], ">"), byte);
  }
  Json::Array added;
  const auto add = [&](std::string_view content, bool special) {
    added.emplace_back(Json::Object{{"id", 256 + added.size()}, {"content", content}, {"special", special}});
  };
  add("<|end|>", true);
  for (const std::string_view marker : kCallMarkers) add(marker, !marker.ends_with("tool_call>") || marker[1] == '|');
  for (const ReasoningFormat& format : kReasoningFormats) {
    for (const std::string_view marker : {format.open, format.close}) add(marker, !marker.ends_with("think>"));
  }
  for (const std::string_view piece : {"{\"name\": \"", "\", \"", "arguments", "\": ", "\"}", ">\n", "parameter"}) {
    add(piece, false);
  }
  const Json model = Json::Object{{"vocab", vocabulary}, {"merges", Json::Array()}, {"byte_fallback", true}};
  return Tokenizer::FromJson(Json::Object{{"model", model}, {"added_tokens", added}},
                             Json::Object{{"eos_token", "<|end|>"}}, nullptr);
}

ReadyPrompt PromptFor(const Bundle& input, const Json& body, const Request& request, const Tokenizer& tokenizer) {
  if (request.prompt != nullptr) {
    return {Tokenize(tokenizer, request.prompt->is_string() ? request.prompt->AsString("") : "a", /*special=*/true)};
  }
  const ChatTemplate chat({{"default", input.Text("template.jinja")}}, Json::Object{{"eos_token", "<|end|>"}});
  const auto render = [&](const Json& kept) {
    ReadyPrompt prompt{.chat = RenderChat(chat, kept, request.reply, UnusedInput::kRefuse)};
    prompt.ids = tokenizer.Encode(prompt.chat.text.text, prompt.chat.text.trusted);
    return prompt;
  };
  return request.drops_oldest ? DropOldest(body, {kRoomForChat, request.max_tokens}, tokenizer, render) : render(body);
}

class EventChecker {
 public:
  void Check(const Json& event) {
    for (const std::string_view key : {"text", "reasoning"}) {
      if (const Json* text = event.Find(key)) RequireWhole(text->AsString(key));
    }
    if (event.Find("tool_calls") == nullptr) return;
    for (const Json& call : event.Find("tool_calls")->AsArray("")) {
      if (call.Find("id") != nullptr) arguments_.emplace_back();
      Require(*call.Find("index") == Json(std::ssize(arguments_) - 1), "calls come one after another");
      arguments_.back() += call.Find("arguments")->AsString("");
      RequireWhole(arguments_.back());
    }
    const Json* reason = event.Find("finish_reason");
    if (reason == nullptr || *reason != Json("tool_calls")) return;
    for (const std::string& text : arguments_) {
      Require(RefusalOf([&] { Json::Parse(text, "").AsObject(""); }).empty(), "arguments that are JSON, not " + text);
    }
  }

 private:
  static void RequireWhole(std::string_view text) {
    Require(FindBrokenUtf8(text) == std::string_view::npos, "an event has only whole characters");
  }

  std::vector<std::string> arguments_;
};

void Reply(Generation& generation, std::vector<int32_t> wanted, const Tokenizer& tokenizer) {
  wanted.resize(std::min(wanted.size(), kMostReplyTokens));
  wanted.push_back(*tokenizer.special().eos);
  Sampler sampler;
  EventChecker checker;
  std::vector<float> logits(tokenizer.size());
  generation.Start(0);
  for (size_t i = 0;; ++i) {
    if (i == wanted.size()) generation.Cancel();
    const StreamEvent next = generation.Next(0);
    if (next.event) checker.Check(*next.event);
    if (next.finished) return;
    logits[wanted[i]] = 40;
    generation.Accept(logits, sampler);
    logits[wanted[i]] = 0;
  }
}

void UseGenerating(const Bundle& input, const Json& body, const Tokenizer& tokenizer) {
  static const ReplyVocabulary vocabulary(tokenizer, tokenizer.special().end);
  const Request request = ParseRequest(body, SamplingDefaults::Of(input.Parsed("generation_config.json")), 1);
  const ReadyPrompt prompt = PromptFor(input, body, request, tokenizer);
  if (prompt.ids.empty()) return;
  for (const auto& [id, bias] : request.sampling.logit_bias) CheckTokenId(id, tokenizer.size(), "logit_bias");
  ReplyPlan plan = request.reply.parse
                       ? PlanReply(request, {prompt.ids, prompt.chat.template_source, prompt.chat.format}, vocabulary)
                       : PlanPlainReply(request, prompt.ids, tokenizer);
  Generation generation(prompt.ids, request, std::move(plan), {&tokenizer, tokenizer.special().end, INT32_MAX});
  MarkLandmarks(body, tokenizer.special().end, generation);
  Reply(generation, Tokenize(tokenizer, input.Text("reply"), /*special=*/true), tokenizer);
}

void UsePooling(Task task, const Json& body, const Tokenizer& tokenizer) {
  const TaskSettings settings = {.task = task, .prompts = {{"query", "Query: "}}};
  const Progress progress;
  const PooledTexts texts(body, {settings, tokenizer, /*context=*/24, tokenizer.size(), progress});
  for (size_t i = 0; i < texts.size(); ++i) texts.Framed(i);
}

}  // namespace

void UseRequest(const Bundle& input) {
  static const std::unique_ptr<Tokenizer> tokenizer = MarkerTokenizer();
  for (const auto& [name, text] : input.parts) {
    if (!name.ends_with("request.json")) continue;
    const Json body = Json::Parse(text, "The request");
    const std::string dumped = body.Dump();
    Require(Json::Parse(dumped, "Its dump").Dump() == dumped, "JSON reads back as it was written");
    if (name == "request.json") UseGenerating(input, body, *tokenizer);
    if (name == "render-request.json") CheckChatBody(body);
    if (name == "embed-request.json") UsePooling(Task::kEmbed, body, *tokenizer);
    if (name == "rerank-request.json") UsePooling(Task::kRerank, body, *tokenizer);
    if (name == "bench-request.json") BenchOptions::Parse(body, {.context = 1024});
    if (name == "load-request.json") LoadOptions::Parse(body);  // which opens no path
  }
}

}  // namespace lodger::fuzz
