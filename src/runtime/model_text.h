// A model's side of text: its tokenizer, its chat template and its end tokens, and the ids of a prompt.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/chat_template.h"
#include "formats/model_files.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger {

std::unique_ptr<Tokenizer> ReadTokenizer(const ModelFiles& files);
// Needs no tokenizer that we can run.
std::unique_ptr<ChatTemplate> ReadChatTemplate(const ModelFiles& files);
// Those of the generation settings and those of the tokenizer, sorted.
std::vector<int32_t> EndTokensOf(const Json& generation_config, const Tokenizer& tokenizer);

// With `special`, control tokens are read anywhere in the text.
std::vector<int32_t> Tokenize(const Tokenizer& tokenizer, std::string_view text, bool special);
// Throws kContextFull if the start of a huge text already overfills the context, so that the rest is never tokenised.
void RefuseFarTooLong(const Tokenizer& tokenizer, std::string_view text, int32_t context, std::string_view what);
// Puts BOS first, if the model wants one and it is not there already.
void AddBos(const Tokenizer& tokenizer, std::vector<int32_t>& ids);
// Without `special`, control tokens are left out. `id_count` is how many ids are valid.
std::string Detokenize(const Tokenizer& tokenizer, std::span<const int32_t> ids, bool special, int32_t id_count);

// Whether a reply's text leaves this token out: a control token, unless it sets reasoning or a tool call apart.
bool IsHiddenInReply(const Tokenizer& tokenizer, int32_t id);

// Throws kInvalidArgument, naming `where`, unless 0 <= id < vocabulary.
void CheckTokenId(int64_t id, int32_t vocabulary, std::string_view where);
// For ids that the tokenizer made of `what`: throws kBadModel if the weights lack one of them.
void RequireKnownTokens(const Tokenizer& tokenizer, std::span<const int32_t> ids, int32_t vocabulary,
                        std::string_view what);

}  // namespace lodger
