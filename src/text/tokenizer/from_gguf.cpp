#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/bpe_tokenizer.h"
#include "text/tokenizer/gguf_pipelines.h"

namespace lodger {
namespace tokenizer {
namespace {

// A converter keeps one id of generation_config.json's list, and often not the one that ends a turn of a chat.
constexpr std::string_view kTurnEnds[] = {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<end_of_turn>"};

std::string Key(std::string_view name) { return Concat("tokenizer.ggml.", name); }

template <class T>
T Present(std::optional<T> value, std::string_view name) {
  if (!value) Fail(ErrorCode::kBadModel, "The GGUF file lacks ", Key(name), ". Convert the model again.");
  return std::move(*value);
}

void CheckOnePerToken(size_t count, std::string_view name, const Vocabulary& vocabulary) {
  if (count != static_cast<size_t>(vocabulary.size())) {
    Fail(ErrorCode::kBadModel, Key(name), " has ", Grouped(count), " values, but there are ",
         Grouped(vocabulary.size()), " tokens. Convert the model again.");
  }
}

std::vector<AddedToken> ReadKinds(const Metadata& metadata, Vocabulary& vocabulary) {
  const std::optional<std::vector<int64_t>> types = metadata.Integers(Key("token_type"));
  if (!types) return {};
  CheckOnePerToken(types->size(), "token_type", vocabulary);
  std::vector<AddedToken> added;
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const int64_t type = (*types)[id];
    if (type < static_cast<int>(TokenKind::kNormal) || type > static_cast<int>(TokenKind::kByte)) {
      Fail(ErrorCode::kBadModel, Key("token_type"), " gives token ", id, " the unknown type ", type,
           ". Convert the model again.");
    }
    vocabulary.set_kind(id, static_cast<TokenKind>(type));
    if (vocabulary.is_control(id) || vocabulary.kind(id) == TokenKind::kAdded) {
      added.push_back({std::string(vocabulary.spelling(id)), id, vocabulary.is_control(id)});
    }
  }
  return added;
}

SpecialTokens ReadSpecialTokens(const Metadata& metadata, const Vocabulary& vocabulary, bool sentence_piece,
                                bool add_bos) {
  const auto read = [&](std::string_view name, int32_t conventional = kNoToken) -> std::optional<int32_t> {
    const int64_t fallback = sentence_piece && conventional < vocabulary.size() ? conventional : kNoToken;
    const int64_t id = metadata.Integer(Key(name)).value_or(fallback);
    if (id == kNoToken || id == UINT32_MAX) return std::nullopt;
    if (id < 0 || id >= vocabulary.size()) {
      Fail(ErrorCode::kBadModel, Key(name), " is ", id, ", but there are only ", Grouped(vocabulary.size()),
           " tokens. Convert the model again.");
    }
    return static_cast<int32_t>(id);
  };
  SpecialTokens special{.bos = read("bos_token_id", 1),
                        .eos = read("eos_token_id", 2),
                        .unknown = read("unknown_token_id", 0),
                        .padding = read("padding_token_id")};
  special.add_bos = special.bos && metadata.Bool(Key("add_bos_token")).value_or(add_bos);
  const auto add_end = [&](std::optional<int32_t> id) {
    if (id && std::find(special.end.begin(), special.end.end(), *id) == special.end.end()) special.end.push_back(*id);
  };
  add_end(special.eos);
  add_end(read("eot_token_id"));
  add_end(read("eom_token_id"));
  for (const std::string_view spelling : kTurnEnds) {
    if (const int32_t id = vocabulary.Find(spelling); id != kNoToken && vocabulary.is_control(id)) add_end(id);
  }
  return special;
}

NamedPipeline ReadNamedPipeline(const Metadata& metadata, std::string_view model) {
  if (metadata.Bool(Key("remove_extra_whitespaces")).value_or(false) && model == "llama") {
    Fail(ErrorCode::kUnsupported, "The GGUF file sets ", Key("remove_extra_whitespaces"),
         ", which Lodger does not support.");
  }
  if (model == "llama") {
    if (const auto scheme = metadata.String(kPrependSchemeKey)) {
      return {.pipeline = MetaspacePipeline(*scheme), .add_bos = true};
    }
    return {.pipeline = SentencePiecePipeline(metadata.Bool(Key("add_space_prefix")).value_or(true)), .add_bos = true};
  }
  if (model != "gpt2") {
    std::string_view kind = model == "bert" ? " (WordPiece)" : "";
    if (model == "t5") kind = " (Unigram)";
    Fail(ErrorCode::kUnsupported, "The GGUF file's tokenizer is of the kind ", Quoted(model), kind,
         ", which Lodger does not support. It supports \"gpt2\" and \"llama\".");
  }
  const std::string_view name = metadata.String(Key("pre")).value_or("");
  if (name.empty() || name == "default") {
    Fail(ErrorCode::kUnsupported, "The GGUF file does not say how to split text: ", Key("pre"), " is ",
         name.empty() ? "missing" : Quoted(name),
         ", and a guess would give wrong tokens. Convert the model again "
         "with a current converter, or use its Hugging Face folder.");
  }
  return ByteLevelPipeline(name);
}

std::unique_ptr<Tokenizer> Read(const Metadata& metadata) {
  const std::string_view model = Present(metadata.String(Key("model")), "model");
  const bool sentence_piece = model == "llama";
  NamedPipeline named = ReadNamedPipeline(metadata, model);
  Vocabulary vocabulary(Present(metadata.Strings(Key("tokens")), "tokens"));
  std::vector<AddedToken> added = ReadKinds(metadata, vocabulary);
  SpecialTokens special = ReadSpecialTokens(metadata, vocabulary, sentence_piece, named.add_bos);
  BpeOptions options{.ignore_merges = named.ignore_merges};
  if (sentence_piece) {
    options = {.byte_fallback = true, .unknown = special.unknown.value_or(kNoToken), .fuse_unknown = true};
  }
  Bpe bpe(std::move(vocabulary), options);
  if (sentence_piece) {
    std::vector<float> scores = Present(metadata.Reals(Key("scores")), "scores");
    CheckOnePerToken(scores.size(), "scores", bpe.vocabulary());
    bpe.SetScores(std::move(scores));
  } else {
    const std::vector<std::string_view> merges = Present(metadata.Strings(Key("merges")), "merges");
    bpe.ReserveMerges(merges.size());
    for (const std::string_view merge : merges) bpe.AddMerge(merge);
  }
  return std::make_unique<BpeTokenizer>(std::move(named.pipeline), std::move(added), std::move(bpe),
                                        std::move(special));
}

}  // namespace
}  // namespace tokenizer

std::unique_ptr<Tokenizer> Tokenizer::FromGguf(const Metadata& metadata) { return tokenizer::Read(metadata); }

}  // namespace lodger
