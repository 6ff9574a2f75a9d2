#include "base/error.h"
#include "text/tokenizer/gguf_pipelines.h"
#include "text/tokenizer/gguf_tokens.h"
#include "text/tokenizer/pipeline_tokenizer.h"

namespace lodger {
namespace tokenizer {
namespace {

template <class T>
T Present(std::optional<T> value, std::string_view name) {
  if (!value) Fail(ErrorCode::kBadModel, "The GGUF file lacks ", GgufKey(name), ". Convert the model again.");
  return std::move(*value);
}

Pipeline ReadSentencePiecePipeline(const Metadata& metadata) {
  if (metadata.Bool(GgufKey("remove_extra_whitespaces")).value_or(false)) {
    Fail(ErrorCode::kUnsupported, "The GGUF file sets ", GgufKey("remove_extra_whitespaces"),
         ", which Lodger does not support.");
  }
  if (const auto scheme = metadata.String(kPrependSchemeKey)) return MetaspacePipeline(*scheme);
  return SentencePiecePipeline(AddsSpacePrefix(metadata));
}

NamedPipeline ReadNamedPipeline(const Metadata& metadata, std::string_view model) {
  if (model == "llama") return {.pipeline = ReadSentencePiecePipeline(metadata), .add_bos = true};
  const std::string_view name = metadata.String(GgufKey("pre")).value_or("");
  if (model == "gemma4") return {.pipeline = SentencePiecePipeline(false)};
  if (model != "gpt2") {
    Fail(ErrorCode::kUnsupported, "The GGUF file's tokenizer is of the kind ", Quoted(model),
         model == "t5" ? " (Unigram)" : "",
         ", which Lodger does not support. It supports \"gpt2\", \"llama\", \"gemma4\" and \"bert\".");
  }
  if (name.empty() || name == "default") {
    Fail(ErrorCode::kUnsupported, "The GGUF file does not say how to split text: ", GgufKey("pre"), " is ",
         name.empty() ? "missing" : Quoted(name),
         ", and a guess would give wrong tokens. Convert the model again "
         "with a current converter, or use its Hugging Face folder.");
  }
  NamedPipeline named = ByteLevelPipeline(name);
  // SmolLM3 has Llama 3's tokenizer less its BOS, which makes the converter take it for another.
  if (name == "smaug-bpe" && metadata.String("general.architecture") == "smollm3") named.ignore_merges = true;
  return named;
}

std::unique_ptr<Tokenizer> ReadGgufBpe(const Metadata& metadata, std::string_view model, const Json& details) {
  NamedPipeline named = ReadNamedPipeline(metadata, model);
  Vocabulary vocabulary(Present(metadata.Strings(GgufKey("tokens")), "tokens"));
  GgufTokens tokens = ReadGgufTokens(metadata, details, named.add_bos, vocabulary);
  BpeOptions options{.ignore_merges = named.ignore_merges};
  if (const Json* given = details.Given("ignore_merges")) options.ignore_merges = given->AsBool("ignore_merges");
  if (!named.pipeline.spells_bytes()) {
    options = {.byte_fallback = true, .unknown = tokens.special.unknown.value_or(kNoToken), .fuse_unknown = true};
  }
  Bpe bpe(std::move(vocabulary), options);
  if (model == "llama") {
    std::vector<float> scores = Present(metadata.Reals(GgufKey("scores")), "scores");
    CheckOnePerToken(scores.size(), "scores", bpe.vocabulary().size());
    bpe.SetScores(std::move(scores));
  } else {
    const std::vector<std::string_view> merges = Present(metadata.Strings(GgufKey("merges")), "merges");
    bpe.ReserveMerges(merges.size());
    for (const std::string_view merge : merges) bpe.AddMerge(merge);
  }
  return std::make_unique<PipelineTokenizer>(std::move(named.pipeline), std::move(tokens.added), std::move(bpe),
                                             std::move(tokens.special));
}

// GGUF marks the tokens that begin a word, where WordPiece marks those that continue one. Control tokens have neither
// mark, and in old files nor has any token in brackets.
Vocabulary ReadWordPieces(const Metadata& metadata) {
  const std::vector<std::string_view> written = Present(metadata.Strings(GgufKey("tokens")), "tokens");
  const std::vector<int64_t> types = Present(metadata.Integers(GgufKey("token_type")), "token_type");
  CheckOnePerToken(types.size(), "token_type", written.size());
  std::vector<std::string> spellings;
  spellings.reserve(written.size());
  for (size_t id = 0; id < written.size(); ++id) {
    const std::string_view token = written[id];
    const bool bare =
        types[id] != static_cast<int>(TokenKind::kNormal) || (token.starts_with('[') && token.ends_with(']'));
    if (token.starts_with(kSpaceMark) && token != kSpaceMark) {
      spellings.emplace_back(token.substr(kSpaceMark.size()));
    } else {
      spellings.push_back(Concat(bare ? "" : kContinuationPrefix, token));
    }
  }
  return Vocabulary(std::vector<std::string_view>(spellings.begin(), spellings.end()));
}

std::unique_ptr<Tokenizer> ReadGgufWordPiece(const Metadata& metadata, const Json& details) {
  Vocabulary vocabulary = ReadWordPieces(metadata);
  GgufTokens tokens = ReadGgufTokens(metadata, details, /*add_bos=*/true, vocabulary);
  // Old files do not say, but only a cased vocabulary has capitals.
  const bool lowercase = metadata.Bool(GgufKey("normalizer.lowercase")).value_or(vocabulary.Find("A") == kNoToken);
  const bool strip_accents = metadata.Bool(GgufKey("normalizer.strip_accents")).value_or(lowercase);
  WordPiece model(std::move(vocabulary), {.unknown = tokens.special.unknown.value_or(kNoToken)});
  return std::make_unique<PipelineTokenizer>(BertPipeline(lowercase, strip_accents), std::move(tokens.added),
                                             std::move(model), std::move(tokens.special));
}

std::unique_ptr<Tokenizer> Read(const Metadata& metadata) {
  const std::string_view model = Present(TokenizerModelOf(metadata), "model");
  Json details;
  if (const auto text = metadata.String(kDetailsKey)) details = Json::Parse(*text, "its text").AsObject("Its text");
  return model == "bert" ? ReadGgufWordPiece(metadata, details) : ReadGgufBpe(metadata, model, details);
}

}  // namespace
}  // namespace tokenizer

std::unique_ptr<Tokenizer> Tokenizer::FromGguf(const Metadata& metadata) {
  try {
    return tokenizer::Read(metadata);
  } catch (const Error& error) {
    // Only Json's getters blame the caller.
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    Fail(ErrorCode::kBadModel, tokenizer::kDetailsKey, " is damaged: ", error.what(), " Convert the model again.");
  }
}

}  // namespace lodger
