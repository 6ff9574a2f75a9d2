// The routes that use a model. Each reads its API's request and gives its API's response, or throws.
#pragma once

#include <memory>

#include "server/call.h"
#include "server/fields.h"

namespace lodger::app::server {

Response ChatCompletions(const std::shared_ptr<Call>& call, Fields& body);
Response Completions(const std::shared_ptr<Call>& call, Fields& body);
Response Responses(const std::shared_ptr<Call>& call, Fields& body);
Response Messages(const std::shared_ptr<Call>& call, Fields& body);
Response CountMessageTokens(const std::shared_ptr<Call>& call, Fields& body);
Response Embeddings(const std::shared_ptr<Call>& call, Fields& body);
Response Rerank(const std::shared_ptr<Call>& call, Fields& body);
Response Tokenize(const std::shared_ptr<Call>& call, Fields& body);
Response Detokenize(const std::shared_ptr<Call>& call, Fields& body);

}  // namespace lodger::app::server
