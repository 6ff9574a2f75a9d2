// GGUF can say less than tokenizer.json. A tokenizer that it would change is refused.
#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/bpe_tokenizer.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/gguf_pipelines.h"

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
  if (!MergesReachEveryToken(bpe)) Refuse(Concat("its ignore_merges is not that of ", Quoted(nearest)));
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

}  // namespace

Json BpeTokenizer::ToGgufMetadata() const {
  const Vocabulary& vocabulary = bpe_.vocabulary();
  const bool byte_level = pipeline_.spells_bytes();
  for (const AddedToken& token : added_) {
    if (token.strip_left || token.strip_right || token.single_word) {
      Refuse(Concat("its added token ", Quoted(token.content), " sets lstrip, rstrip or single_word"));
    }
    if (token.normalized && !byte_level && !pipeline_.normalizers.empty()) {
      Passage passage{token.content, std::string(token.content.size(), kTrusted)};
      Normalize(pipeline_.normalizers, passage);
      if (passage.text != token.content) Refuse(Concat("its added token ", Quoted(token.content), " is normalised"));
    }
    if (vocabulary.kind(token.id) == TokenKind::kNormal) {
      Refuse(Concat("its added token ", Quoted(token.content), " also spells other bytes"));
    }
  }

  Json::Object keys;
  const auto set = [&](std::string_view name, Json value) {
    keys.emplace_back(Concat("tokenizer.ggml.", name), std::move(value));
  };
  set("model", byte_level ? "gpt2" : "llama");
  set("pre", byte_level ? ByteLevelName(pipeline_, bpe_) : "default");
  const SpacePrefix prefix = byte_level ? SpacePrefix{} : SpacePrefixOf(pipeline_);
  set("add_space_prefix", prefix.added);
  if (!prefix.scheme.empty()) keys.emplace_back(kPrependSchemeKey, prefix.scheme);
  Json::Array tokens;
  Json::Array types;
  for (int32_t id = 0; id < size(); ++id) {
    const std::string_view spelling = vocabulary.spelling(id);
    TokenKind kind = vocabulary.kind(id);
    if (!byte_level && kind == TokenKind::kNormal && ByteOfSpelling(spelling) >= 0) kind = TokenKind::kByte;
    if (!byte_level && kind == TokenKind::kControl && id == special_.unknown) kind = TokenKind::kUnknown;
    tokens.emplace_back(spelling.empty() ? Concat("[PAD", id, "]") : std::string(spelling));
    types.emplace_back(static_cast<int>(kind));
  }
  set("tokens", std::move(tokens));
  set("token_type", std::move(types));
  set(byte_level ? "merges" : "scores", byte_level ? ByteLevelMerges(bpe_) : SentencePieceScores(bpe_));
  if (special_.bos) set("bos_token_id", *special_.bos);
  if (special_.eos) set("eos_token_id", *special_.eos);
  if (special_.unknown) set("unknown_token_id", *special_.unknown);
  if (special_.padding) set("padding_token_id", *special_.padding);
  std::vector<int32_t> other_ends = special_.end;
  std::erase(other_ends, special_.eos.value_or(kNoToken));
  if (!other_ends.empty()) set("eot_token_id", other_ends[0]);
  if (other_ends.size() > 1) set("eom_token_id", other_ends[1]);
  set("add_bos_token", special_.add_bos);
  return keys;
}

}  // namespace lodger::tokenizer
