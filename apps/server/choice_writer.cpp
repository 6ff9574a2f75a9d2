#include "server/choice_writer.h"

#include "server/orders.h"
#include "server/wire.h"

namespace lodger::app::server {
namespace {

void Gather(const Delta& delta, Delta& whole) {
  whole.choice = delta.choice;
  whole.reasoning += delta.reasoning;
  whole.text += delta.text;
  for (const CallPiece& piece : delta.calls) {
    if (piece.index < whole.calls.size()) {
      whole.calls[piece.index].arguments += piece.arguments;
    } else {
      whole.calls.push_back(piece);
    }
  }
  whole.logprobs.insert(whole.logprobs.end(), delta.logprobs.begin(), delta.logprobs.end());
  whole.tally = delta.tally;
}

std::string ChoiceUsage(const Tally& total) {
  return JsonObject()
      .Add("prompt_tokens", std::to_string(total.prompt_tokens))
      .Add("completion_tokens", std::to_string(total.generated_tokens))
      .Add("total_tokens", std::to_string(total.prompt_tokens + total.generated_tokens))
      .Add("prompt_tokens_details", JsonObject().Add("cached_tokens", std::to_string(total.cached_tokens)).Dump())
      .Add("completion_tokens_details",
           JsonObject().Add("reasoning_tokens", std::to_string(total.reasoning_tokens)).Dump())
      .Dump();
}

}  // namespace

Order ReadChoiceOrder(Fields& body, const ServedModel& model) {
  Order order = ReadOrder(body, model);
  order.choices = body.Integer("n", 1, kMostChoices).value_or(1);
  body.Forward({"max_tokens", "stop", "response_format"}, order.request);
  IgnoreOpenAiMetadata(body);
  return order;
}

ChoiceWriter::ChoiceWriter(Fields& body, const Order& order, const ServedModel& model, std::string_view id_prefix,
                           std::string_view object)
    : stream_(order.stream), begun_(std::max<size_t>(order.prompts.size(), 1) * order.choices), wholes_(begun_.size()) {
  if (std::optional<Fields> options = body.Object("stream_options")) {
    include_usage_ = options->Bool("include_usage").value_or(false);
    options->Ignore({"include_obfuscation", "continuous_usage_stats"});
    options->RefuseOthers();
  }
  head_.Add("id", JsonString(NewId(id_prefix))).Add("object", JsonString(object));
  head_.Add("created", UnixTime()).Add("model", JsonString(model.id));
}

std::string ChoiceWriter::ChoiceJson(const Delta& delta, bool first) {
  JsonObject choice;
  Describe(delta, first, choice.Add("index", std::to_string(delta.choice)));
  return choice.Add("finish_reason", delta.tally.finished() ? JsonString(delta.tally.finish_reason) : "null").Dump();
}

std::string ChoiceWriter::Add(const Delta& delta) {
  if (!stream_) {
    Gather(delta, wholes_[delta.choice]);
    return "";
  }
  const auto chunk = [&](const Delta& part, bool first) {
    JsonObject json = head_;
    json.Add("choices", "[" + ChoiceJson(part, first) + "]");
    if (include_usage_) json.Add("usage", "null");
    if (part.tally.finished()) json.Add("timings", TimingsJson(part.tally));
    return DataEvent(json.Dump());
  };
  // As at OpenAI, the chunk that opens a choice and the one that ends it carry no text: some clients count on that.
  std::string out;
  if (!begun_[delta.choice]) out += chunk({.choice = delta.choice}, true);
  begun_[delta.choice] = true;
  if (!delta.text.empty() || !delta.reasoning.empty() || !delta.calls.empty() || !delta.logprobs.empty()) {
    Delta part = delta;
    part.tally = {};
    out += chunk(part, false);
  }
  if (delta.tally.finished()) out += chunk({.choice = delta.choice, .tally = delta.tally}, false);
  return out;
}

std::string ChoiceWriter::Finish(const Tally& total) {
  JsonObject json = head_;
  if (stream_) {
    json.Add("choices", "[]").Add("usage", ChoiceUsage(total));
    return (include_usage_ ? DataEvent(json.Dump()) : "") + DataEvent("[DONE]");
  }
  std::vector<std::string> choices;
  choices.reserve(wholes_.size());
  for (const Delta& whole : wholes_) choices.push_back(ChoiceJson(whole, true));
  json.Add("choices", JsonArray(choices)).Add("usage", ChoiceUsage(total));
  return json.Add("timings", TimingsJson(wholes_.front().tally)).Dump();
}

std::string ChoiceWriter::Fail(const ApiError& error) { return DataEvent(ErrorJson(Api::kOpenAi, error)); }

}  // namespace lodger::app::server
