// Which tokens of a GGUF file are special, and how. A converter's file says less of that than the model's folder, so
// the rest is known here, for each line of vocabularies.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "formats/metadata.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/vocabulary.h"

namespace lodger::tokenizer {

inline std::string GgufKey(std::string_view name) { return Concat("tokenizer.ggml.", name); }

// Lodger's own files hold what GGUF has no key for in this one, as the text of a JSON object: "ignore_merges", and
// for each of kAddedTokenFlags the ids that have it. Nothing is guessed about such a file.
inline constexpr std::string_view kDetailsKey = "tokenizer.lodger.details";
inline constexpr std::pair<std::string_view, bool AddedToken::*> kAddedTokenFlags[] = {
    {"normalized", &AddedToken::normalized},
    {"lstrip", &AddedToken::strip_left},
    {"rstrip", &AddedToken::strip_right},
    {"single_word", &AddedToken::single_word}};

// The file's tokenizer.ggml.model, except that Gemma 4's is "gemma4" also where only tokenizer.ggml.pre says so.
std::optional<std::string_view> TokenizerModelOf(const Metadata& metadata);

// For the model "llama". Gemma has no prefix, and not every converter says so.
bool AddsSpacePrefix(const Metadata& metadata);

struct GgufTokens {
  std::vector<AddedToken> added;
  SpecialTokens special;
};

// Also sets the kinds in `vocabulary`. `details` is null if the file has none, and `add_bos` stands if it does not say.
GgufTokens ReadGgufTokens(const Metadata& metadata, const Json& details, bool add_bos, Vocabulary& vocabulary);

// Throws kBadModel, naming the key, unless `count` is the number of tokens.
void CheckOnePerToken(size_t count, std::string_view name, size_t token_count);

}  // namespace lodger::tokenizer
