// Reads tokenizer.json as `tokenizers` does. The other two files only name the special tokens.
#include <algorithm>
#include <map>

#include "text/tokenizer/json_framing.h"
#include "text/tokenizer/json_pipeline.h"
#include "text/tokenizer/pipeline_tokenizer.h"

namespace lodger {
namespace tokenizer {
namespace {

// How many ids a vocabulary may skip.
constexpr int64_t kMaxUnusedIds = 1 << 20;

int32_t ReadId(const Json& value, std::string_view token, size_t token_count) {
  const int64_t id = value.AsInteger("A token's id");
  if (id < 0 || id >= static_cast<int64_t>(std::min<size_t>(token_count + kMaxUnusedIds, Vocabulary::kMaxTokens))) {
    Fail(ErrorCode::kInvalidArgument, "The token ", Quoted(token), " has the id ", id, ", but there are only ",
         Grouped(token_count), " tokens, and at most ", Grouped(kMaxUnusedIds), " ids may be unused.");
  }
  return static_cast<int32_t>(id);
}

std::string_view ModelType(const Json& model) {
  if (model.Given("type") != nullptr) return TypeOf(model);
  // Old files name no type.
  if (model.Given("merges") != nullptr) return "BPE";
  return Required(model, "vocab").is_array() ? "Unigram" : "WordPiece";
}

void CheckBpeOptions(const Json& model) {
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

WordPieceOptions ReadWordPieceOptions(const Json& model, const Vocabulary& vocabulary) {
  WordPieceOptions options{
      .unknown = vocabulary.Find(Required(model, "unk_token").AsString("unk_token")),
      .prefix = Required(model, "continuing_subword_prefix").AsString("continuing_subword_prefix")};
  const int64_t most = Required(model, "max_input_chars_per_word").AsInteger("max_input_chars_per_word");
  if (most < 1) Fail(ErrorCode::kInvalidArgument, "max_input_chars_per_word is ", most, ".");
  options.max_word_characters = static_cast<size_t>(most);
  return options;
}

SpecialTokens ReadSpecialTokens(const Json& tokenizer, const Json& config, const Json& map,
                                std::span<const AddedToken> added, const Vocabulary& vocabulary) {
  const auto named = [&](std::string_view key) -> std::optional<int32_t> {
    const Json* value = config.Given(key) != nullptr ? config.Given(key) : map.Given(key);
    if (value == nullptr) return std::nullopt;
    const std::string& content = (value->is_object() ? Required(*value, "content") : *value).AsString(key);
    for (const AddedToken& token : added) {
      if (token.content == content) return token.id;
    }
    const int32_t id = vocabulary.Find(content);
    if (id != kNoToken) return id;
    // Encoding and generation need none of the others, and files often name ones that they lack.
    if (!content.empty() && (key == "bos_token" || key == "eos_token")) {
      Fail(ErrorCode::kInvalidArgument, "The ", key, " is ", Quoted(content), ", but the vocabulary lacks it.");
    }
    return std::nullopt;
  };
  SpecialTokens special{.eos = named("eos_token"), .unknown = named("unk_token"), .padding = named("pad_token")};
  special.AddEnd(special.eos);
  special.AddEnd(named("eot_token"));
  ReadFramings(tokenizer, vocabulary.size(), special);
  Framing& single = special.single;
  special.bos = single.before.empty() ? named("bos_token") : single.before.front();
  if (single.before.empty() && special.bos && Flag(config, "add_bos_token")) {
    single.before = {*special.bos};
    if (special.pair && special.pair->before.empty()) special.pair->before = single.before;
  }
  if (single.after.empty() && special.eos && Flag(config, "add_eos_token")) {
    single.after = {*special.eos};
    if (special.pair && special.pair->after.empty()) special.pair->after = single.after;
  }
  special.add_bos = !single.before.empty();
  return special;
}

std::unique_ptr<Tokenizer> Read(const Json& tokenizer, const Json& config, const Json& special_tokens_map) {
  const Json& model = Required(tokenizer, "model");
  const std::string_view type = ModelType(model);
  if (type != "BPE" && type != "WordPiece") RefusePart("model", type);
  if (type == "BPE") CheckBpeOptions(model);
  Pipeline pipeline = ReadPipeline(tokenizer);
  const Json::Object& entries = Required(model, "vocab").AsObject("vocab");
  Vocabulary vocabulary = ReadVocabulary(entries);
  std::vector<AddedToken> added;
  if (const Json* list = tokenizer.Given("added_tokens")) {
    added = ReadAddedTokens(list->AsArray("added_tokens"), entries.size(), pipeline.decoding.byte_alphabet, vocabulary);
  }
  if (vocabulary.size() == 0) Fail(ErrorCode::kInvalidArgument, "The vocabulary is empty.");
  SpecialTokens special = ReadSpecialTokens(tokenizer, config, special_tokens_map, added, vocabulary);
  const auto finish = [&](auto words) {
    if (words.options().unknown != kNoToken) special.unknown = words.options().unknown;
    return std::make_unique<PipelineTokenizer>(std::move(pipeline), std::move(added), std::move(words),
                                               std::move(special));
  };
  if (type == "WordPiece") {
    WordPieceOptions options = ReadWordPieceOptions(model, vocabulary);
    if (tokenizer.Given("decoder") == nullptr)
      pipeline.decoding = {.strips_leading_space = true, .word_prefix = options.prefix};
    return finish(WordPiece(std::move(vocabulary), std::move(options)));
  }
  const BpeOptions options = ReadOptions(model, vocabulary);
  if (options.byte_fallback) pipeline.decoding.byte_tokens = true;
  Bpe bpe(std::move(vocabulary), options);
  ReadMerges(Required(model, "merges").AsArray("merges"), bpe);
  return finish(std::move(bpe));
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
