#include "runtime/model_text.h"

#include <algorithm>
#include <array>

namespace lodger {
namespace {

Json GgufTemplateVariables(const Metadata& metadata) {
  // "seperator" is how GGUF spells it.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kNames = {{{"bos_token", "bos"},
                                                                                    {"eos_token", "eos"},
                                                                                    {"unk_token", "unknown"},
                                                                                    {"pad_token", "padding"},
                                                                                    {"sep_token", "seperator"},
                                                                                    {"mask_token", "mask"}}};
  Json variables = Json::Object();
  const auto spellings = metadata.Strings("tokenizer.ggml.tokens");
  if (!spellings) return variables;
  for (const auto& [variable, name] : kNames) {
    auto id = metadata.Integer(Concat("tokenizer.ggml.", name, "_token_id"));
    // A SentencePiece vocabulary that names no such token has its usual one.
    if (!id && metadata.String("tokenizer.ggml.model") == "llama") {
      if (name == "unknown") id = 0;
      if (name == "bos") id = 1;
      if (name == "eos") id = 2;
    }
    if (id && static_cast<uint64_t>(*id) < spellings->size()) variables.Set(variable, (*spellings)[*id]);
  }
  return variables;
}

// Of two variables with one name, a template sees the later.
void CopyNamedTokens(const Json& settings, Json::Object& variables) {
  if (!settings.is_object()) return;
  for (const auto& [key, value] : settings.AsObject("")) {
    const Json* spelling = value.is_object() ? value.Find("content") : &value;
    if (key.ends_with("_token") && spelling != nullptr && spelling->is_string()) variables.emplace_back(key, *spelling);
  }
}

Json FolderTemplateVariables(const ModelFiles& files) {
  const Json config = files.ReadJson("tokenizer_config.json");
  const Json legacy = files.ReadJson("special_tokens_map.json");
  // As in Transformers, the older file has the last word only beside a configuration of its own age.
  const bool modern = config.Find("added_tokens_decoder") != nullptr;
  Json::Object variables;
  CopyNamedTokens(modern ? legacy : config, variables);
  CopyNamedTokens(modern ? config : legacy, variables);
  return variables;
}

}  // namespace

std::unique_ptr<Tokenizer> ReadTokenizer(const ModelFiles& files) {
  if (const Metadata* metadata = files.metadata()) return Tokenizer::FromGguf(*metadata);
  const Json tokenizer = files.ReadJson("tokenizer.json");
  if (tokenizer.is_null()) {
    Fail(ErrorCode::kNotFound,
         "The model's folder has no tokenizer.json. Download that file, or have Transformers write it with "
         "AutoTokenizer's save_pretrained.");
  }
  return Tokenizer::FromJson(tokenizer, files.ReadJson("tokenizer_config.json"),
                             files.ReadJson("special_tokens_map.json"));
}

std::unique_ptr<ChatTemplate> ReadChatTemplate(const ModelFiles& files) {
  const Metadata* metadata = files.metadata();
  return std::make_unique<ChatTemplate>(
      files.ChatTemplates(), metadata != nullptr ? GgufTemplateVariables(*metadata) : FolderTemplateVariables(files));
}

std::vector<int32_t> EndTokensOf(const Json& generation_config, const Tokenizer& tokenizer) {
  std::vector<int32_t> ids = tokenizer.special().end;
  if (const Json* given = generation_config.Given("eos_token_id")) {
    for (const Json& item : given->AsArray("The model's eos_token_id")) {
      const int64_t id = item.AsInteger("The model's eos_token_id");
      if (id >= 0 && id == static_cast<int32_t>(id)) ids.push_back(static_cast<int32_t>(id));
    }
  }
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

std::vector<int32_t> Tokenize(const Tokenizer& tokenizer, std::string_view text, bool special) {
  const ByteRange whole{0, text.size()};
  return tokenizer.Encode(text, {&whole, special && !text.empty() ? 1U : 0U});
}

void RefuseFarTooLong(const Tokenizer& tokenizer, std::string_view text, int32_t context, std::string_view what) {
  constexpr size_t kCountedWhole = size_t{1} << 20;
  constexpr size_t kTokensOfACut = 256;  // more than cutting a word can add
  if (text.size() <= kCountedWhole) return;
  const auto room = static_cast<size_t>(context);
  for (size_t size = std::max(kCountedWhole / 8, 6 * room); size <= text.size() / 2; size *= 2) {
    size_t end = size;
    while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
    const size_t count = Tokenize(tokenizer, text.substr(0, end), /*special=*/true).size();
    if (count <= room + kTokensOfACut) continue;
    Fail(ErrorCode::kContextFull, what, " has ", Grouped(count), " tokens in just the first ", Grouped(end), " of its ",
         Grouped(text.size()), " bytes, but the context holds ", Grouped(room), ". Shorten it.");
  }
}

void AddBos(const Tokenizer& tokenizer, std::vector<int32_t>& ids) {
  const SpecialTokens& special = tokenizer.special();
  if (special.add_bos && special.bos && (ids.empty() || ids.front() != *special.bos)) {
    ids.insert(ids.begin(), *special.bos);
  }
}

std::string Detokenize(const Tokenizer& tokenizer, std::span<const int32_t> ids, bool special, int32_t id_count) {
  std::string text;
  bool strip_space = tokenizer.strips_leading_space();
  for (const int32_t id : ids) {
    CheckTokenId(id, id_count, "The tokens");
    if (!special && id < tokenizer.size() && tokenizer.IsControl(id)) continue;
    std::string_view piece = tokenizer.Piece(id);
    if (strip_space && piece.starts_with(' ')) piece.remove_prefix(1);
    strip_space = false;
    text += piece;
  }
  return text;
}

bool IsHiddenInReply(const Tokenizer& tokenizer, int32_t id) {
  constexpr auto kMarkers =
      std::to_array<std::string_view>({"<think>", "</think>", "[THINK]", "[/THINK]", "<|channel>", "<channel|>",
                                       "<tool_call>", "</tool_call>", "<|tool_call>", "<tool_call|>", "<|\"|>",
                                       "<|tool_call|>", "<|/tool_call|>", "<|tool_call_start|>", "<|tool_call_end|>"});
  return tokenizer.IsControl(id) && std::ranges::find(kMarkers, tokenizer.Spelling(id)) == kMarkers.end();
}

void CheckTokenId(int64_t id, int32_t vocabulary, std::string_view where) {
  if (id >= 0 && id < vocabulary) return;
  Fail(ErrorCode::kInvalidArgument, where, " cannot have the token id ", id, ": this model's ids run from 0 to ",
       vocabulary - 1, ".");
}

void RequireKnownTokens(const Tokenizer& tokenizer, std::span<const int32_t> ids, int32_t vocabulary,
                        std::string_view what) {
  for (const int32_t id : ids) {
    if (id < vocabulary) continue;
    Fail(ErrorCode::kBadModel, what, " has the token ", Quoted(tokenizer.Spelling(id)), " (id ", id,
         "), but the weights know only ", Grouped(vocabulary),
         " tokens. The tokenizer does not belong to these weights.");
  }
}

}  // namespace lodger
