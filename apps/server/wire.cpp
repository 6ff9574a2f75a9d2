#include "server/wire.h"

#include <array>
#include <ctime>
#include <random>

namespace lodger::app::server {
namespace {

JsonObject LikelihoodJson(const Likelihood& token) {
  std::vector<std::string> bytes;
  for (const char c : token.bytes) bytes.push_back(std::to_string(static_cast<unsigned char>(c)));
  return JsonObject()
      .Add("token", JsonString(token.bytes))
      .Add("logprob", JsonNumber(token.logprob))
      .Add("bytes", JsonArray(bytes));
}

}  // namespace

std::string NewId(std::string_view prefix) {
  std::random_device random;
  std::string id(prefix);
  for (int word = 0; word < 3; ++word) {
    const uint32_t bits = random();
    for (int shift = 0; shift < 32; shift += 4) id += "0123456789abcdef"[bits >> shift & 15];
  }
  return id;
}

std::string UnixTime() { return std::to_string(std::time(nullptr)); }

// JSON allows these three in a string as they are, but some clients take them for the end of a line.
std::string DataEvent(std::string_view data) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kLineEnds = {
      {{"\xc2\x85", "\\u0085"}, {"\xe2\x80\xa8", "\\u2028"}, {"\xe2\x80\xa9", "\\u2029"}}};
  std::string event = "data: ";
  for (const char c : data) {
    event += c;
    if (static_cast<unsigned char>(c) < 0x80) continue;
    for (const auto& [raw, escaped] : kLineEnds) {
      if (event.ends_with(raw)) event.replace(event.size() - raw.size(), raw.size(), escaped);
    }
  }
  return event + "\n\n";
}

std::string TypedEvent(std::string_view type, const JsonObject& members) {
  const std::string rest = members.Dump().substr(1);
  const std::string data = R"({"type":)" + JsonString(type) + (rest == "}" ? "" : ",") + rest;
  return "event: " + std::string(type) + "\n" + DataEvent(data);
}

std::string LogprobsJson(std::span<const TokenLogprobs> tokens) {
  std::vector<std::string> items;
  for (const TokenLogprobs& token : tokens) {
    std::vector<std::string> top;
    top.reserve(token.top.size());
    for (const Likelihood& other : token.top) top.push_back(LikelihoodJson(other).Dump());
    items.push_back(LikelihoodJson(token.chosen).Add("top_logprobs", JsonArray(top)).Dump());
  }
  return JsonArray(items);
}

// The first token is the prompt's work, so the rate is that of the others.
std::string TimingsJson(const Tally& tally) {
  const bool has_rate = tally.generated_tokens > 1 && tally.generate_ms > 0;
  const double rate = has_rate ? 1000 * static_cast<double>(tally.generated_tokens - 1) / tally.generate_ms : 0;
  return JsonObject()
      .Add("prompt_tokens", std::to_string(tally.prompt_tokens))
      .Add("cached_tokens", std::to_string(tally.cached_tokens))
      .Add("generated_tokens", std::to_string(tally.generated_tokens))
      .Add("dropped_messages", std::to_string(tally.dropped_messages))
      .Add("drafted_tokens", std::to_string(tally.drafted_tokens))
      .Add("accepted_tokens", std::to_string(tally.accepted_tokens))
      .Add("prompt_ms", JsonNumber(tally.prompt_ms))
      .Add("generate_ms", JsonNumber(tally.generate_ms))
      .Add("tokens_per_second", JsonNumber(rate))
      .Dump();
}

}  // namespace lodger::app::server
