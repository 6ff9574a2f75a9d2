// Reads tokenizer.json as `tokenizers` does. The other two files only name the special tokens.
#include <algorithm>
#include <map>

#include "text/tokenizer/bpe_tokenizer.h"
#include "text/tokenizer/json_pipeline.h"

namespace lodger {
namespace tokenizer {
namespace {

// How many ids a vocabulary may skip.
constexpr int64_t kMaxUnusedIds = 1 << 20;

int32_t ReadId(const Json& value, std::string_view token, size_t token_count) {
  const int64_t id = value.AsInteger("A token's id");
  if (id < 0 || id >= static_cast<int64_t>(std::min<size_t>(token_count + kMaxUnusedIds, Vocabulary::kMaxTokens))) {
    Fail(ErrorCode::kInvalidArgument, "The token ", Quoted(token), " has the id ", id, ", but there are only ",
         Grouped(token_count), " tokens.");
  }
  return static_cast<int32_t>(id);
}

void CheckModel(const Json& model) {
  // Old files name no type.
  std::string_view type = "BPE";
  if (model.Given("type") != nullptr) {
    type = TypeOf(model);
  } else if (model.Given("merges") == nullptr) {
    type = Required(model, "vocab").is_array() ? "Unigram" : "WordPiece";
  }
  if (type != "BPE") RefusePart("model", type);
  for (const std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (const Json* affix = model.Given(key); affix != nullptr && !affix->AsString(key).empty()) {
      RefusePart("BPE option", key);
    }
  }
  if (const Json* dropout = model.Given("dropout"); dropout != nullptr && dropout->AsNumber("dropout") != 0) {
    RefusePart("BPE option", "dropout");
  }
}

Vocabulary ReadVocabulary(const Json::Object& entries) {
  std::vector<std::string_view> spellings;
  spellings.reserve(entries.size());
  for (const auto& [spelling, value] : entries) {
    const auto id = static_cast<size_t>(ReadId(value, spelling, entries.size()));
    if (id >= spellings.size()) spellings.resize(id + 1);
    if (!spellings[id].empty()) {
      Fail(ErrorCode::kInvalidArgument, "The tokens ", Quoted(spellings[id]), " and ", Quoted(spelling),
           " share the id ", id, ".");
    }
    spellings[id] = spelling;
  }
  return Vocabulary(spellings);
}

// As in `tokenizers`, a token that the vocabulary lacks gets the next id, whatever id the file gives it.
std::vector<AddedToken> ReadAddedTokens(const Json::Array& entries, size_t base_count, bool byte_alphabet,
                                        Vocabulary& vocabulary) {
  const int32_t base_size = vocabulary.size();
  std::map<std::string_view, int32_t> new_ids;
  std::map<int32_t, AddedToken> tokens;
  for (const Json& entry : entries) {
    const std::string& content = Required(entry, "content").AsString("An added token's content");
    ReadId(Required(entry, "id"), content, base_count + entries.size());
    if (content.empty()) continue;
    int32_t id = vocabulary.Find(content);
    if (id == kNoToken) {
      if (static_cast<size_t>(base_size) != base_count) {
        Fail(ErrorCode::kInvalidArgument, "The vocabulary skips ids, so the added token ", Quoted(content),
             " has no certain id.");
      }
      const auto [place, is_new] = new_ids.try_emplace(content, vocabulary.size());
      if (is_new) vocabulary.Append(content);
      id = place->second;
    }
    const bool control = Flag(entry, "special") || vocabulary.is_control(id);
    tokens[id] = {.content = content,
                  .id = id,
                  .control = control,
                  .normalized = Flag(entry, "normalized", !control),
                  .strip_left = Flag(entry, "lstrip"),
                  .strip_right = Flag(entry, "rstrip"),
                  .single_word = Flag(entry, "single_word")};
    // Merges can give a token of the base vocabulary too, and then its letters stand for other bytes.
    const bool respelt = byte_alphabet && id < base_size &&
                         std::any_of(content.begin(), content.end(), [](char byte) { return (byte & 0x80) != 0; });
    if (control || !respelt) vocabulary.set_kind(id, control ? TokenKind::kControl : TokenKind::kAdded);
  }
  std::vector<AddedToken> result;
  result.reserve(tokens.size());
  for (auto& [id, token] : tokens) result.push_back(std::move(token));
  return result;
}

BpeOptions ReadOptions(const Json& model, const Vocabulary& vocabulary) {
  BpeOptions options{.ignore_merges = Flag(model, "ignore_merges"),
                     .byte_fallback = Flag(model, "byte_fallback"),
                     .fuse_unknown = Flag(model, "fuse_unk")};
  if (const Json* unknown = model.Given("unk_token")) options.unknown = vocabulary.Find(unknown->AsString("unk_token"));
  return options;
}

void ReadMerges(const Json::Array& merges, Bpe& bpe) {
  bpe.ReserveMerges(merges.size());
  for (const Json& merge : merges) {
    if (merge.is_string()) {
      const std::string& both = merge.AsString("A merge");
      if (!both.starts_with("#version")) bpe.AddMerge(both);
      continue;
    }
    const Json::Array& pair = merge.AsArray("A merge");
    if (pair.size() != 2) Fail(ErrorCode::kInvalidArgument, "The merge ", Quoted(merge.Dump()), " is not a pair.");
    bpe.AddMerge(pair[0].AsString("A merge's part"), pair[1].AsString("A merge's part"));
  }
  bpe.CheckMergeParts();
}

// The token that the post-processor puts before a text.
std::optional<int32_t> ReadLeadingToken(const Json& tokenizer, const Vocabulary& vocabulary) {
  std::vector<const Json*> ids;
  for (const Json* step : StepsOf(tokenizer.Given("post_processor"), "processors")) {
    const std::string_view type = TypeOf(*step);
    if (type == "TemplateProcessing") {
      for (const Json& item : Required(*step, "single").AsArray("single")) {
        const Json* token = item.Given("SpecialToken");
        if (token == nullptr) break;
        const Json& entry = Required(Required(*step, "special_tokens"), Required(*token, "id").AsString("id"));
        for (const Json& id : Required(entry, "ids").AsArray("ids")) ids.push_back(&id);
      }
    } else if (type == "RobertaProcessing" || type == "BertProcessing") {
      const Json::Array& pair = Required(*step, "cls").AsArray("cls");
      if (!pair.empty()) ids.push_back(&pair.back());
    } else if (type != "ByteLevel") {
      RefusePart("post-processor", type);
    }
  }
  if (ids.empty()) return std::nullopt;
  if (ids.size() > 1) RefusePart("post-processor", "TemplateProcessing with several tokens before the text");
  const int64_t id = ids.front()->AsInteger("The post-processor's id");
  if (id < 0 || id >= vocabulary.size()) {
    Fail(ErrorCode::kInvalidArgument, "The post-processor adds token ", id, ", but there are only ",
         Grouped(vocabulary.size()), " tokens.");
  }
  return static_cast<int32_t>(id);
}

SpecialTokens ReadSpecialTokens(const Json& tokenizer, const Json& config, const Json& map,
                                std::span<const AddedToken> added, const Bpe& bpe) {
  const auto named = [&](std::string_view key) -> std::optional<int32_t> {
    const Json* value = config.Given(key) != nullptr ? config.Given(key) : map.Given(key);
    if (value == nullptr) return std::nullopt;
    const std::string& content = (value->is_object() ? Required(*value, "content") : *value).AsString(key);
    for (const AddedToken& token : added) {
      if (token.content == content) return token.id;
    }
    const int32_t id = bpe.vocabulary().Find(content);
    if (id != kNoToken) return id;
    // Encoding and generation need neither of the others, and files often name ones that they lack.
    if (!content.empty() && (key == "bos_token" || key == "eos_token")) {
      Fail(ErrorCode::kInvalidArgument, "The ", key, " is ", Quoted(content), ", but the vocabulary lacks it.");
    }
    return std::nullopt;
  };
  const std::optional<int32_t> leading = ReadLeadingToken(tokenizer, bpe.vocabulary());
  SpecialTokens special{.bos = leading ? leading : named("bos_token"),
                        .eos = named("eos_token"),
                        .unknown = named("unk_token"),
                        .padding = named("pad_token")};
  if (bpe.options().unknown != kNoToken) special.unknown = bpe.options().unknown;
  if (special.eos) special.end.push_back(*special.eos);
  special.add_bos = leading || (special.bos && Flag(config, "add_bos_token"));
  return special;
}

std::unique_ptr<Tokenizer> Read(const Json& tokenizer, const Json& config, const Json& special_tokens_map) {
  const Json& model = Required(tokenizer, "model");
  CheckModel(model);
  Pipeline pipeline = ReadPipeline(tokenizer);
  const Json::Object& entries = Required(model, "vocab").AsObject("vocab");
  Vocabulary vocabulary = ReadVocabulary(entries);
  std::vector<AddedToken> added;
  if (const Json* list = tokenizer.Given("added_tokens")) {
    added = ReadAddedTokens(list->AsArray("added_tokens"), entries.size(), pipeline.decoding.byte_alphabet, vocabulary);
  }
  const BpeOptions options = ReadOptions(model, vocabulary);
  if (options.byte_fallback) pipeline.decoding.byte_tokens = true;
  Bpe bpe(std::move(vocabulary), options);
  ReadMerges(Required(model, "merges").AsArray("merges"), bpe);
  SpecialTokens special = ReadSpecialTokens(tokenizer, config, special_tokens_map, added, bpe);
  return std::make_unique<BpeTokenizer>(std::move(pipeline), std::move(added), std::move(bpe), std::move(special));
}

}  // namespace
}  // namespace tokenizer

std::unique_ptr<Tokenizer> Tokenizer::FromJson(const Json& tokenizer, const Json& config,
                                               const Json& special_tokens_map) {
  try {
    return tokenizer::Read(tokenizer, config, special_tokens_map);
  } catch (const Error& error) {
    // Json's getters blame the caller, but here a value of the wrong kind is the file's fault.
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    Fail(ErrorCode::kBadModel, "tokenizer.json or its configuration is damaged: ", error.what(),
         " Download the model again.");
  }
}

}  // namespace lodger
