// POST /tokenize.
#include "common/text.h"
#include "server/routes.h"

namespace lodger::app::server {

// It takes llama.cpp's names and vLLM's.
Response Tokenize(const std::shared_ptr<Call>& call, Fields& body) {
  const Json& description = call->Choose(body.String("model"), "").description;
  const auto either = [&](const char* key, const char* other) { return body.json()[other].is_null() ? key : other; };
  const std::string text = body.RequiredString(either("content", "prompt"));
  const bool add_bos = body.Bool(either("add_special", "add_special_tokens")).value_or(false);
  const bool special = body.Bool("parse_special").value_or(false);
  body.RefuseOthers();

  const uint32_t flags = (add_bos ? LODGER_TOKENS_ADD_BOS : 0) + (special ? LODGER_TOKENS_SPECIAL : 0);
  const std::vector<int32_t> tokens = call->model().Tokenize(text, flags);
  JsonObject response;
  response.Add("tokens", "[" + JoinIds(tokens, ',') + "]").Add("count", std::to_string(tokens.size()));
  return {.body = response.Add("max_model_len", description["context"].Dump()).Dump()};
}

}  // namespace lodger::app::server
