// A tokenizer from JSON or from GGUF, which then encodes and decodes a text, and goes through GGUF.
#include "fuzz/files.h"
#include "fuzz/target.h"
#include "runtime/model_text.h"
#include "text/grammar/token_trie.h"

namespace lodger::fuzz {
namespace {

std::unique_ptr<Tokenizer> TokenizerInGguf(std::string_view bytes) {
  const Folder folder;
  return ReadTokenizer(*ModelFiles::Open(folder.Write("vocabulary.gguf", bytes)));
}

void RequireKnown(const Tokenizer& tokenizer, const std::vector<int32_t>& ids) {
  for (const int32_t id : ids) Require(id >= 0 && id < tokenizer.size(), "each id is one of the vocabulary's");
}

void EncodeAndDecode(const Tokenizer& tokenizer, std::string_view text) {
  const SpecialTokens& special = tokenizer.special();
  RequireKnown(tokenizer, special.end);
  RequireKnown(tokenizer, special.single.before);
  RequireKnown(tokenizer, special.single.after);
  const ByteRange second_half{text.size() / 2, text.size()};
  std::vector<int32_t> ids = tokenizer.Encode(text, {&second_half, text.empty() ? 0U : 1U});
  AddBos(tokenizer, ids);
  RequireKnown(tokenizer, ids);
  Detokenize(tokenizer, ids, /*special=*/true, tokenizer.size());
}

}  // namespace

void UseTokenizer(const Bundle& input) {
  const std::string* gguf = input.Find("vocabulary.gguf");
  const std::unique_ptr<Tokenizer> tokenizer =
      gguf != nullptr ? TokenizerInGguf(*gguf)
                      : Tokenizer::FromJson(input.Parsed("tokenizer.json"), input.Parsed("tokenizer_config.json"),
                                            input.Parsed("special_tokens_map.json"));
  const std::string text = input.Text("text");
  EncodeAndDecode(*tokenizer, text);
  if (tokenizer->size() > 1000) return;  // the rest takes time for each id, and a file may skip a million
  RefusalOf([&] { const grammar::TokenTrie trie(*tokenizer); });
  RefusalOf([&] {
    const Json keys = tokenizer->ToGgufMetadata();
    if (gguf == nullptr) EncodeAndDecode(*TokenizerInGguf(GgufOfOutline(Json::Object{{"keys", keys}})), text);
  });
}

}  // namespace lodger::fuzz
