// POST /v1/completions: text continued with no template.
#include "common/text.h"
#include "server/choice_writer.h"
#include "server/orders.h"
#include "server/routes.h"
#include "server/wire.h"

namespace lodger::app::server {
namespace {

// Part of a character is spelt as OpenAI spells it, which keeps such tokens apart as keys.
std::string TokenName(const std::string& bytes) {
  bool valid = true;
  for (size_t at = 0; valid && at < bytes.size(); at += CharacterAt(bytes, at).size)
    valid = CharacterAt(bytes, at).valid;
  if (valid) return bytes;
  std::string name = "bytes:";
  for (const unsigned char c : bytes) name += {'\\', 'x', "0123456789abcdef"[c >> 4], "0123456789abcdef"[c & 15]};
  return name;
}

class CompletionWriter final : public ChoiceWriter {
 public:
  // `echoes` has the text to put before each prompt's choices, or is empty.
  CompletionWriter(Fields& body, const Order& order, const ServedModel& model, bool logprobs,
                   std::vector<std::string> echoes)
      : ChoiceWriter(body, order, model, "cmpl-", "text_completion"),
        logprobs_(logprobs),
        per_prompt_(order.choices),
        echoes_(std::move(echoes)),
        characters_(order.prompts.size() * order.choices) {}

 private:
  void Describe(const Delta& delta, bool first, JsonObject& choice) override {
    const std::string echo = first && !echoes_.empty() ? echoes_[delta.choice / per_prompt_] : "";
    choice.Add("text", JsonString(echo + delta.text)).Add("logprobs", logprobs_ ? Logprobs(delta) : "null");
  }

  std::string Logprobs(const Delta& delta) {
    std::vector<std::string> tokens;
    std::vector<std::string> logprobs;
    std::vector<std::string> tops;
    std::vector<std::string> offsets;
    for (const auto& [chosen, others] : delta.logprobs) {
      tokens.push_back(JsonString(TokenName(chosen.bytes)));
      logprobs.push_back(JsonNumber(chosen.logprob));
      JsonObject top;
      bool listed = false;
      for (const Likelihood& other : others) {
        top.Add(TokenName(other.bytes), JsonNumber(other.logprob));
        listed = listed || other.bytes == chosen.bytes;
      }
      if (!listed) top.Add(TokenName(chosen.bytes), logprobs.back());
      tops.push_back(top.Dump());
      offsets.push_back(std::to_string(characters_[delta.choice]));
      for (const char c : chosen.bytes) characters_[delta.choice] += (c & 0xc0) == 0x80 ? 0 : 1;
    }
    JsonObject json;
    json.Add("tokens", JsonArray(tokens)).Add("token_logprobs", JsonArray(logprobs));
    return json.Add("top_logprobs", JsonArray(tops)).Add("text_offset", JsonArray(offsets)).Dump();
  }

  bool logprobs_;
  size_t per_prompt_;
  std::vector<std::string> echoes_;
  std::vector<size_t> characters_;  // so far, in each choice
};

// A string or an array of ids is one prompt, and an array of those is several.
std::vector<Json> PromptsOf(const Json& prompt) {
  std::vector<Json> items = prompt.Items();
  if (items.empty() || !(items[0].is_string() || items[0].is_array())) return {prompt};
  return items;
}

}  // namespace

Response Completions(const std::shared_ptr<Call>& call, Fields& body) {
  const ServedModel& model = call->Choose(body.String("model"), "generate");
  Order order = ReadChoiceOrder(body, model);
  if (body.Take("max_tokens").is_null()) order.request.Add("max_tokens", "16");
  const std::optional<int64_t> logprobs = body.Integer("logprobs", 0, kMostTopLogprobs);
  if (logprobs) order.request.Add("top_logprobs", std::to_string(*logprobs));
  body.OnlyAs("best_of", body.Take("best_of").Count() == 1 ? "1" : std::to_string(order.choices));
  body.OnlyAs("suffix", R"("")");

  const std::vector<Json> prompts = PromptsOf(body.Required("prompt"));
  if (prompts.size() * order.choices > kMostChoices) {
    Refuse("prompt", "has " + Grouped(prompts.size()) + R"( items, and with "n" that makes over )" +
                         Grouped(kMostChoices) + " choices. Send several requests.");
  }
  const bool echo = body.Bool("echo").value_or(false);
  std::vector<std::string> echoes;
  for (const Json& prompt : prompts) {
    if (echo && (logprobs || !prompt.is_string())) Refuse("echo", R"(is not supported with "logprobs" or token ids.)");
    if (echo) echoes.push_back(prompt.Text());
    order.prompts.push_back(prompt.Dump());
  }
  auto writer = std::make_unique<CompletionWriter>(body, order, model, logprobs.has_value(), std::move(echoes));
  body.RefuseOthers();
  return Generate(call, order, std::move(writer));
}

}  // namespace lodger::app::server
