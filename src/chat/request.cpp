#include "chat/request.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <string_view>

#include "base/option_reader.h"

namespace lodger {
namespace {

constexpr std::string_view kRequest = "The request";
constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
constexpr double kMaxTemperature = 100;
constexpr double kMinRepeatPenalty = 0.01;
constexpr double kMaxPenalty = 100;
constexpr int kMaxBias = 10'000;

constexpr std::array<std::string_view, 8> kTemplateKeys = {"messages",
                                                           "think",
                                                           "tools",
                                                           "documents",
                                                           "add_generation_prompt",
                                                           "continue_final_message",
                                                           "chat_template",
                                                           "chat_template_kwargs"};

// These say how a reply is routed, delivered or billed, which is the caller's business, and not what it is.
constexpr std::array<std::string_view, 10> kEnvelopeKeys = {"model",
                                                            "stream",
                                                            "stream_options",
                                                            "user",
                                                            "metadata",
                                                            "store",
                                                            "service_tier",
                                                            "prompt_cache_key",
                                                            "prompt_cache_retention",
                                                            "safety_identifier"};

// OpenAI's keys for what we cannot do, each with the value, if any, that asks for nothing.
struct UnsupportedKey {
  std::string_view key;
  std::string_view neutral;
};
constexpr std::array<UnsupportedKey, 12> kUnsupportedKeys = {{
    {"n", "1"},
    {"best_of", "1"},
    {"echo", "false"},
    {"modalities", R"(["text"])"},
    {"suffix", ""},
    {"functions", ""},
    {"function_call", ""},
    {"audio", ""},
    {"prediction", ""},
    {"reasoning_effort", ""},
    {"verbosity", ""},
    {"web_search_options", ""},
}};

void RefuseUnsupported(const Json& body) {
  for (const auto& [key, neutral] : kUnsupportedKeys) {
    const Json* value = body.Given(key);
    if (value == nullptr || value->Dump() == neutral) continue;
    Fail(ErrorCode::kUnsupported, "The request's ", Quoted(key), " is not supported. Leave it out",
         neutral.empty() ? "" : ", or set it to ", neutral, ".");
  }
}

std::vector<std::pair<int32_t, float>> ReadLogitBias(const Json& biases) {
  std::vector<std::pair<int32_t, float>> result;
  for (const auto& [key, value] : biases.AsObject("\"logit_bias\"")) {
    int32_t id = -1;
    const auto [end, fault] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (fault != std::errc() || end != key.data() + key.size() || id < 0) {
      Fail(ErrorCode::kInvalidArgument, "The keys of \"logit_bias\" must be token ids, and ", Quoted(key), " is not.");
    }
    const double bias = value.AsNumber("Each value of \"logit_bias\"");
    if (std::fabs(bias) > kMaxBias) {
      Fail(ErrorCode::kInvalidArgument, "The \"logit_bias\" of token ", id, " must be from ", -kMaxBias, " to ",
           kMaxBias, ", not ", bias, ".");
    }
    result.emplace_back(id, static_cast<float>(bias));
  }
  return result;
}

// The options that requests and models share. They spell one of them differently.
void ReadShared(OptionReader& reader, std::string_view repeat_key, SamplingOptions& options) {
  options.temperature = reader.Number("temperature", 0, kMaxTemperature).value_or(options.temperature);
  options.top_k = static_cast<int32_t>(reader.Integer("top_k", 0, kMaxCount).value_or(options.top_k));
  options.top_p = reader.Number("top_p", 0, 1).value_or(options.top_p);
  options.min_p = reader.Number("min_p", 0, 1).value_or(options.min_p);
  options.repeat_penalty = reader.Number(repeat_key, kMinRepeatPenalty, kMaxPenalty).value_or(options.repeat_penalty);
}

SamplingOptions ReadSampling(OptionReader& reader, const SamplingDefaults& defaults, int64_t fresh_seed) {
  SamplingOptions options = defaults.options;
  // Under a greedy default these would have no effect, so asking for one asks for sampling.
  if (defaults.greedy && !reader.Take("top_k") && !reader.Take("top_p") && !reader.Take("min_p")) {
    options.temperature = 0;
  }
  ReadShared(reader, "repeat_penalty", options);
  options.presence_penalty = reader.Number("presence_penalty", -kMaxPenalty, kMaxPenalty).value_or(0);
  options.frequency_penalty = reader.Number("frequency_penalty", -kMaxPenalty, kMaxPenalty).value_or(0);
  if (const Json* biases = reader.Take("logit_bias")) options.logit_bias = ReadLogitBias(*biases);
  const Json* seed = reader.Take("seed");
  options.seed = seed != nullptr ? seed->AsInteger("\"seed\"") : fresh_seed;
  return options;
}

std::vector<std::string> ReadStops(const Json& value) {
  std::vector<std::string> stops;
  if (value.is_array()) {
    for (const Json& item : value.AsArray("")) stops.push_back(item.AsString("Each item of \"stop\""));
  } else {
    stops.push_back(value.AsString("\"stop\", if it is not an array,"));
  }
  if (stops.size() > Request::kMaxStops) {
    Fail(ErrorCode::kLimit, "\"stop\" has ", Grouped(stops.size()), " strings; the limit is ", Request::kMaxStops, ".");
  }
  for (const std::string& stop : stops) {
    if (stop.empty()) Fail(ErrorCode::kInvalidArgument, "A \"stop\" string cannot be empty.");
    if (stop.size() > Request::kMaxStopBytes) {
      Fail(ErrorCode::kLimit, "The \"stop\" string ", Quoted(stop), " has ", Grouped(stop.size()),
           " bytes; the limit is ", Grouped(Request::kMaxStopBytes), ".");
    }
  }
  return stops;
}

std::optional<int32_t> ReadMaxTokens(OptionReader& reader) {
  const auto older = reader.Integer("max_tokens", 0, kMaxCount);
  const auto newer = reader.Integer("max_completion_tokens", 0, kMaxCount);
  if (older && newer && *older != *newer) {
    Fail(ErrorCode::kInvalidArgument, "\"max_tokens\" and \"max_completion_tokens\" disagree. Give only one.");
  }
  return older ? older : newer;
}

std::optional<int32_t> ReadTopLogprobs(OptionReader& reader) {
  const auto wanted = reader.Bool("logprobs");
  const auto top = reader.Integer("top_logprobs", 0, Request::kMaxTopLogprobs);
  if (wanted.value_or(top.has_value())) return static_cast<int32_t>(top.value_or(0));
  if (top.value_or(0) > 0) Fail(ErrorCode::kInvalidArgument, "\"top_logprobs\" needs \"logprobs\" to be true.");
  return std::nullopt;
}

bool ReadDropsOldest(OptionReader& reader, bool is_chat) {
  const std::string policy = reader.String("on_full").value_or("error");
  if (policy == "error") return false;
  if (policy != "drop-oldest") {
    Fail(ErrorCode::kInvalidArgument, R"("on_full" must be "error" or "drop-oldest", not )", Quoted(policy), ".");
  }
  if (is_chat) return true;
  Fail(ErrorCode::kInvalidArgument,
       "\"on_full\" can drop only a chat's turns, and a raw prompt has none. Leave it out.");
}

void RefuseWhatDefeatsTheShape(const Request& request) {
  const ReplyOptions& reply = request.reply;
  if (reply.constraint && !request.stop.empty()) {
    Fail(ErrorCode::kInvalidArgument, "\"stop\" cannot go with ", Quoted(reply.constraint->key),
         ", since it could cut the reply where it is not valid. Leave it out: the reply ends with its constraint.");
  }
  if (request.ignore_eos && (reply.constraint || !reply.tools.empty())) {
    Fail(ErrorCode::kInvalidArgument, "\"ignore_eos\" cannot go with ",
         Quoted(reply.constraint ? reply.constraint->key : "tools"),
         ", since the reply cannot run on past its end and stay valid. Leave it out.");
  }
}

Request ReadRequest(const Json& body, const SamplingDefaults& defaults, int64_t fresh_seed) {
  OptionReader reader(body, kRequest);
  Request request;
  request.prompt = reader.Take("prompt");
  for (const std::string_view key : kTemplateKeys) {
    if (reader.Take(key) != nullptr && request.prompt != nullptr) {
      Fail(ErrorCode::kInvalidArgument, "The request has both \"prompt\" and ", Quoted(key),
           ". A prompt is continued as it stands, with no chat template, so give only one of them.");
    }
  }
  for (const std::string_view key : kEnvelopeKeys) reader.Take(key);
  for (const std::string_view key : kReplyKeys) reader.Take(key);
  for (const std::string_view key : {"lora", "lora_scale"}) reader.Take(key);  // the model knows its adapters
  for (const UnsupportedKey& unsupported : kUnsupportedKeys) reader.Take(unsupported.key);
  request.continues_text = request.prompt != nullptr || reader.Bool("continue_final_message").value_or(false);
  request.sampling = ReadSampling(reader, defaults, fresh_seed);
  request.max_tokens = ReadMaxTokens(reader);
  if (const Json* stop = reader.Take("stop")) request.stop = ReadStops(*stop);
  request.top_logprobs = ReadTopLogprobs(reader);
  request.ignore_eos = reader.Bool("ignore_eos").value_or(false);
  request.drops_oldest = ReadDropsOldest(reader, request.prompt == nullptr);
  reader.RefuseOthers();
  return request;
}

}  // namespace

SamplingDefaults SamplingDefaults::Of(const Json& generation_config) {
  SamplingDefaults defaults;
  // Transformers leaves a temperature of 1 out of the file, so a model that asks for sampling has named one.
  const Json* do_sample = generation_config.Given("do_sample");
  if (do_sample == nullptr || *do_sample != Json(true)) defaults.options.temperature = kTemperature;
  if (!generation_config.is_object()) return defaults;
  for (const Json::Member& setting : generation_config.AsObject("")) {
    try {
      const Json alone = Json::Object{setting};
      OptionReader reader(alone, "");
      defaults.greedy |= !reader.Bool("do_sample").value_or(true);
      ReadShared(reader, "repetition_penalty", defaults.options);
    } catch (const Error& error) {
      defaults.warnings.push_back(Concat("One of the model's sampling settings is not used: ", error.what()));
    }
  }
  if (const Json* unapplied = generation_config.Given("unapplied")) {
    for (const Json& name : unapplied->AsArray("")) {
      defaults.warnings.push_back(
          Concat("The model sets ", Quoted(name.AsString("")), ", which Lodger does not apply."));
    }
  }
  return defaults;
}

Json SamplingDefaults::Describe() const {
  return Json::Object{{"temperature", greedy ? 0.0 : options.temperature},
                      {"top_k", options.top_k},
                      {"top_p", options.top_p},
                      {"min_p", options.min_p},
                      {"repeat_penalty", options.repeat_penalty}};
}

Request ParseRequest(const Json& body, const SamplingDefaults& defaults, int64_t fresh_seed) {
  Request request = ReadRequest(body, defaults, fresh_seed);
  RefuseUnsupported(body);
  request.reply = ReplyOptions::Of(body);
  RefuseWhatDefeatsTheShape(request);
  if (request.prompt == nullptr && body.Given("messages") == nullptr) {
    Fail(ErrorCode::kInvalidArgument, "The request needs \"messages\" or a \"prompt\".");
  }
  if (request.prompt != nullptr && !request.prompt->is_string() && !request.prompt->is_array()) {
    Fail(ErrorCode::kInvalidArgument, "\"prompt\" must be a string or an array of token ids, not ",
         request.prompt->kind_name(), ".");
  }
  return request;
}

ReplyOptions CheckChatBody(const Json& body) {
  ReadRequest(body, {}, 0);
  if (body.Given("messages") == nullptr) Fail(ErrorCode::kInvalidArgument, "The request needs \"messages\".");
  try {
    return ReplyOptions::Of(body);
  } catch (const Error&) {
    if (body.Given("parse_reply") != nullptr) throw;
    return {};  // the template can still show what it makes of such a request
  }
}

}  // namespace lodger
