// GGUF can say less than tokenizer.json. A tokenizer that it would change is refused.
#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/gguf_pipelines.h"
#include "text/tokenizer/gguf_tokens.h"
#include "text/tokenizer/pipeline_tokenizer.h"

namespace lodger::tokenizer {
namespace {

[[noreturn]] void Refuse(std::string_view why) {
  Fail(ErrorCode::kUnsupported, "A GGUF file cannot describe this tokenizer, because ", why,
       ". It would give other ids, so run the model from its folder.");
}

// Whether merging alone gives every token, in which case `ignore_merges` changes nothing.
bool MergesReachEveryToken(const Bpe& bpe) {
  const Vocabulary& vocabulary = bpe.vocabulary();
  Bpe::Encoder encoder(bpe);
  std::vector<int32_t> ids;
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    if (vocabulary.kind(id) != TokenKind::kNormal) continue;
    ids.clear();
    encoder.Merge(vocabulary.spelling(id), ids);
    if (ids.size() != 1 || ids.front() != id) return false;
  }
  return true;
}

std::string_view ByteLevelName(Pipeline pipeline, const Bpe& bpe) {
  // Each lone pattern with a name matches every character, so keeping only its matches is the same as isolating them.
  if (PreTokenizer& first = pipeline.pre_tokenizers.front();
      pipeline.pre_tokenizers.size() == 2 && first.invert && first.delimiters == Delimiters::kRemoved) {
    first.invert = false;
    first.delimiters = Delimiters::kIsolated;
  }
  std::string_view nearest;
  for (const std::string_view name : ByteLevelNames()) {
    const NamedPipeline named = ByteLevelPipeline(name);
    if (named.pipeline.normalizers != pipeline.normalizers) continue;
    if (named.pipeline.pre_tokenizers != pipeline.pre_tokenizers) continue;
    if (named.ignore_merges == bpe.options().ignore_merges) return name;
    if (nearest.empty()) nearest = name;
  }
  if (nearest.empty()) Refuse("tokenizer.ggml.pre has no name for its normaliser and pre-tokeniser");
  return nearest;
}

Json::Array ByteLevelMerges(const Bpe& bpe) {
  if (bpe.options().unknown != kNoToken || bpe.options().byte_fallback) {
    for (const char16_t code : kLetterOfByte) {
      std::string letter;
      AppendUtf8(letter, code);
      if (bpe.CharacterToken(letter) == kNoToken) Refuse("it has a stand-in for bytes that its vocabulary lacks");
    }
  }
  Json::Array merges;
  for (const auto& [left, right] : bpe.Merges()) {
    // No word holds a space, so a merge with one never applies.
    if (Concat(left, right).find(' ') == std::string::npos) merges.emplace_back(Concat(left, ' ', right));
  }
  return merges;
}

struct SpacePrefix {
  bool added = false;
  std::string_view scheme;  // empty if `added` says it all
};

SpacePrefix SpacePrefixOf(Pipeline pipeline) {
  // Gemma splits on spaces after it has replaced them all.
  if (!pipeline.normalizers.empty()) {
    std::erase_if(pipeline.pre_tokenizers, [](const PreTokenizer& step) {
      return step.kind == PreTokenizer::Kind::kSplit && !step.invert && step.pattern.Is(Pattern::Kind::kLiteral, " ");
    });
  }
  for (const bool prefix : {true, false}) {
    if (pipeline.pre_tokenizers.empty() && pipeline.normalizers == SentencePiecePipeline(prefix).normalizers) {
      return {.added = prefix};
    }
  }
  for (const std::string_view scheme : kPrependSchemes) {
    if (pipeline.normalizers.empty() && pipeline.pre_tokenizers == MetaspacePipeline(scheme).pre_tokenizers) {
      return scheme == "never" ? SpacePrefix{} : SpacePrefix{.added = true, .scheme = scheme};
    }
  }
  Refuse("GGUF's \"llama\" kind replaces spaces and may put one before the text, and does no more");
}

// Wherever a token arises, it does so by the merge that ends the encoding of its own spelling. That merge's rank
// serves as its score, and the only other difference is that scores join any two tokens that spell a third.
Json::Array SentencePieceScores(const Bpe& bpe) {
  if (!bpe.scores().empty()) return {bpe.scores().begin(), bpe.scores().end()};
  if (bpe.options().ignore_merges && !MergesReachEveryToken(bpe)) Refuse("it sets ignore_merges");
  for (int byte = 0x80; byte < 0xc0; ++byte) {
    if (bpe.byte_token(static_cast<uint8_t>(byte)) == kNoToken) Refuse("it does not fall back on byte tokens");
  }
  const Vocabulary& vocabulary = bpe.vocabulary();
  Bpe::Encoder encoder(bpe);
  Json::Array scores;
  std::vector<int32_t> ids;
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view spelling = vocabulary.spelling(id);
    ids.clear();
    const uint32_t rank = encoder.Merge(spelling, ids);
    // An added token is matched before any merge, unless its spelling arises from replacing spaces.
    const bool may_merge = vocabulary.kind(id) == TokenKind::kNormal ||
                           (vocabulary.kind(id) == TokenKind::kAdded && spelling.find(kSpaceMark) < spelling.size());
    if (may_merge && ids.size() == 2 && Concat(vocabulary.spelling(ids[0]), vocabulary.spelling(ids[1])) == spelling) {
      Refuse(Concat("scores would give the token ", Quoted(spelling), " where its merges do not"));
    }
    const bool merged = ids.size() == 1 && rank != Bpe::kNoRank;
    scores.emplace_back(-static_cast<double>(merged ? rank + 1 : Bpe::kMaxMerges));
  }
  return scores;
}

void SetKey(Json::Object& keys, std::string_view name, Json value) {
  keys.emplace_back(GgufKey(name), std::move(value));
}

// `respell` gives a token's spelling in the file, and may change its kind.
template <class Respell>
void DescribeTokens(const Vocabulary& vocabulary, Json::Object& keys, Respell respell) {
  Json::Array tokens;
  Json::Array types;
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    TokenKind kind = vocabulary.kind(id);
    tokens.emplace_back(vocabulary.spelling(id).empty() ? Concat("[PAD", id, "]") : respell(id, kind));
    types.emplace_back(static_cast<int>(kind));
  }
  SetKey(keys, "tokens", std::move(tokens));
  SetKey(keys, "token_type", std::move(types));
}

void DescribeBpe(const Pipeline& pipeline, const Bpe& bpe, const SpecialTokens& special, Json::Object& keys) {
  const bool byte_level = pipeline.spells_bytes();
  SetKey(keys, "model", byte_level ? "gpt2" : "llama");
  SetKey(keys, "pre", byte_level ? ByteLevelName(pipeline, bpe) : "default");
  const SpacePrefix prefix = byte_level ? SpacePrefix{} : SpacePrefixOf(pipeline);
  SetKey(keys, "add_space_prefix", prefix.added);
  if (!prefix.scheme.empty()) keys.emplace_back(kPrependSchemeKey, prefix.scheme);
  DescribeTokens(bpe.vocabulary(), keys, [&](int32_t id, TokenKind& kind) {
    const std::string_view spelling = bpe.vocabulary().spelling(id);
    if (!byte_level && kind == TokenKind::kNormal && ByteOfSpelling(spelling) >= 0) kind = TokenKind::kByte;
    if (!byte_level && kind == TokenKind::kControl && id == special.unknown) kind = TokenKind::kUnknown;
    return std::string(spelling);
  });
  SetKey(keys, byte_level ? "merges" : "scores", byte_level ? ByteLevelMerges(bpe) : SentencePieceScores(bpe));
}

void DescribeWordPiece(const Pipeline& pipeline, const WordPiece& model, const SpecialTokens& special,
                       Json::Object& keys) {
  const auto has = [&](Normalizer::Kind kind) {
    return std::ranges::any_of(pipeline.normalizers, [&](const Normalizer& step) { return step.kind == kind; });
  };
  const bool lowercase = has(Normalizer::Kind::kLowercase);
  const bool strip_accents = has(Normalizer::Kind::kDropAccents);
  const Pipeline bert = BertPipeline(lowercase, strip_accents);
  if (pipeline.normalizers != bert.normalizers || pipeline.pre_tokenizers != bert.pre_tokenizers) {
    Refuse("its normaliser or pre-tokeniser differs from BERT's in more than case and accents");
  }
  if (model.options() != WordPieceOptions{.unknown = model.options().unknown}) {
    Refuse("its continuing_subword_prefix or max_input_chars_per_word is not BERT's");
  }
  const Framing& single = special.single;
  if (single.before.empty() || single.after.empty() || special.pair != BertPair(single.before[0], single.after[0])) {
    Refuse("its post-processor is not BERT's");
  }
  SetKey(keys, "model", "bert");
  SetKey(keys, "pre", "default");
  SetKey(keys, "normalizer.lowercase", lowercase);
  SetKey(keys, "normalizer.strip_accents", strip_accents);
  SetKey(keys, "cls_token_id", single.before[0]);
  SetKey(keys, "seperator_token_id", single.after[0]);
  SetKey(keys, "add_sep_token", false);  // the EOS between two texts is the separator already
  DescribeTokens(model.vocabulary(), keys, [&](int32_t id, TokenKind kind) {
    const std::string_view spelling = model.vocabulary().spelling(id);
    if (kind == TokenKind::kControl) return std::string(spelling);
    if (kind != TokenKind::kNormal || !spelling.starts_with(kContinuationPrefix)) return Concat(kSpaceMark, spelling);
    const std::string_view rest = spelling.substr(kContinuationPrefix.size());
    if (rest.starts_with(kSpaceMark) && rest != kSpaceMark) {
      Refuse(Concat("its token ", Quoted(spelling), " would seem to begin a word"));
    }
    return std::string(rest);
  });
}

void DescribeSpecialTokens(const SpecialTokens& special, Json::Object& keys) {
  const std::vector<int32_t>& after = special.single.after;
  if (after.size() > 1) Refuse("its post-processor puts several tokens after a text");
  // GGUF can append only its EOS, and Qwen3-Embedding appends another token than the one that it names.
  const std::optional<int32_t> eos = after.empty() ? special.eos : after.front();
  if (special.bos) SetKey(keys, "bos_token_id", *special.bos);
  if (eos) SetKey(keys, "eos_token_id", *eos);
  if (special.unknown) SetKey(keys, "unknown_token_id", *special.unknown);
  if (special.padding) SetKey(keys, "padding_token_id", *special.padding);
  std::vector<int32_t> other_ends = special.end;
  std::erase(other_ends, eos.value_or(kNoToken));
  if (!other_ends.empty()) SetKey(keys, "eot_token_id", other_ends[0]);
  if (other_ends.size() > 1) SetKey(keys, "eom_token_id", other_ends[1]);
  SetKey(keys, "add_bos_token", special.add_bos);
  SetKey(keys, "add_eos_token", !after.empty());
}

Json DescribeFlags(std::span<const AddedToken> added) {
  Json flags = Json::Object();
  for (const auto& [name, flag] : kAddedTokenFlags) {
    Json::Array ids;
    for (const AddedToken& token : added) {
      if (token.*flag) ids.emplace_back(token.id);
    }
    if (!ids.empty()) flags.Set(name, std::move(ids));
  }
  return flags;
}

}  // namespace

Json PipelineTokenizer::ToGgufMetadata() const {
  for (const AddedToken& token : added_) {
    if (vocabulary().kind(token.id) == TokenKind::kNormal) {
      Refuse(Concat("its added token ", Quoted(token.content), " also spells other bytes"));
    }
  }
  Json::Object keys;
  Json details = DescribeFlags(added_);
  if (const Bpe* bpe = std::get_if<Bpe>(&model_)) {
    DescribeBpe(pipeline_, *bpe, special_, keys);
    if (pipeline_.spells_bytes()) details.Set("ignore_merges", bpe->options().ignore_merges);
  } else {
    DescribeWordPiece(pipeline_, std::get<WordPiece>(model_), special_, keys);
  }
  DescribeSpecialTokens(special_, keys);
  keys.emplace_back(kDetailsKey, details.Dump());
  return keys;
}

}  // namespace lodger::tokenizer
