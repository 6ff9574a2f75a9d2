// POST /tokenize and /detokenize, with llama.cpp's names and vLLM's.
#include "common/text.h"
#include "server/routes.h"

namespace lodger::app::server {
namespace {

// An id of two bytes can stand for a hundred.
constexpr size_t kMostIds = 262'144;

}  // namespace

Response Tokenize(const std::shared_ptr<Call>& call, Fields& body) {
  const Json& description = call->Choose(body.String("model"), "").description;
  const auto either = [&](const char* key, const char* other) { return body.json()[other].is_null() ? key : other; };
  const std::string text = body.RequiredString(either("content", "prompt"));
  const bool add_bos = body.Bool(either("add_special", "add_special_tokens")).value_or(false);
  const bool special = body.Bool("parse_special").value_or(false);
  body.RefuseOthers();

  const uint32_t flags = (add_bos ? LODGER_TOKENS_ADD_BOS : 0) + (special ? LODGER_TOKENS_SPECIAL : 0);
  const std::vector<int32_t> tokens = call->tokenizer()->Tokenize(text, flags);
  JsonObject response;
  response.Add("tokens", "[" + JoinIds(tokens, ',') + "]").Add("count", std::to_string(tokens.size()));
  return {.body = response.Add("max_model_len", description["context"].Dump()).Dump()};
}

Response Detokenize(const std::shared_ptr<Call>& call, Fields& body) {
  call->Choose(body.String("model"), "");
  const Json tokens = body.Required("tokens");
  if (!tokens.is_array()) Refuse("tokens", "must be an array of token ids.");
  std::vector<int32_t> ids;
  for (const Json& token : tokens.Items()) {
    if (ids.size() == kMostIds) Refuse("tokens", "has over " + Grouped(kMostIds) + " ids. Send several requests.");
    const int64_t id = ParseInteger(token.Dump()).value_or(-1);
    if (id < 0 || id > INT32_MAX) Refuse("tokens[" + std::to_string(ids.size()) + "]", "is not a token id.");
    ids.push_back(static_cast<int32_t>(id));
  }
  const uint32_t flags = body.Bool("special").value_or(false) ? LODGER_TOKENS_SPECIAL : 0;
  body.RefuseOthers();

  const std::string text = JsonString(call->tokenizer()->Detokenize(ids, flags));
  return {.body = JsonObject().Add("content", text).Add("prompt", text).Dump()};
}

}  // namespace lodger::app::server
