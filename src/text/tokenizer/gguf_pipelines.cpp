#include "text/tokenizer/gguf_pipelines.h"

#include <span>

#include "base/error.h"

namespace lodger::tokenizer {
namespace {

struct Step {
  std::string_view regex;
  Pattern::Kind pattern = Pattern::Kind::kRegex;
  Delimiters delimiters = Delimiters::kIsolated;
  bool spell_bytes = false;  // instead of a split
};

constexpr Step kBytes{.spell_bytes = true};
constexpr Step kEachDigit{.pattern = Pattern::Kind::kNumeric};
constexpr Step kDigitRuns{.pattern = Pattern::Kind::kNumeric, .delimiters = Delimiters::kContiguous};
constexpr Step kPunctuationRuns{.pattern = Pattern::Kind::kPunctuation, .delimiters = Delimiters::kContiguous};

// Each pattern is spelt as in the model's own tokenizer.json, since that is how a pipeline is recognised.
constexpr Step kGpt2[] = {{kGpt2Pattern}, kBytes};
constexpr Step kStarCoder[] = {kEachDigit, {kGpt2Pattern}, kBytes};
constexpr Step kFalcon[] = {kPunctuationRuns, {kGpt2Pattern}, kBytes, kDigitRuns, {"[0-9][0-9][0-9]"}};
constexpr Step kLlama3[] = {{R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                             R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
                            kBytes};
constexpr Step kQwen2[] = {{R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                            R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
                           kBytes};
constexpr Step kQwen35[] = {{R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                             R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
                            kBytes};
constexpr Step kTekken[] = {{R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                             R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                             R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
                            kBytes};
constexpr Step kGpt4o[] = {{R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                            R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
                            R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                            R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
                            R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
                           kBytes};
constexpr Step kCasedLetters{
    "\\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373"
    "\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f"
    "\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77"
    "\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d"
    "\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4"
    "\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139"
    "\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d"
    "\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a"
    "\uff41-\uff5a\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943]+"};
constexpr Step kAsciiAndWideSigns{"\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"};
constexpr Step kEastAsian{"[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"};
constexpr Step kDeepSeekLlm[] = {{"[\r\n]"}, kCasedLetters, kAsciiAndWideSigns, {R"(\s+$)"}, kEastAsian,
                                 kEachDigit, kBytes};
constexpr Step kDeepSeekCoder[] = {{"[\r\n]"}, {R"(\s?\p{L}+)"}, {R"(\s?\p{P}+)"}, kEastAsian, kEachDigit, kBytes};
constexpr Step kDeepSeekV3[] = {{R"(\p{N}{1,3})"},
                                {"[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"},
                                {R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
                                 "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+"
                                 R"(|\s+(?!\S)|\s+)"},
                                kBytes};

struct Row {
  std::string_view name;
  std::span<const Step> steps;
  bool nfc = false;
  bool ignore_merges = false;
  bool add_bos = false;
};

constexpr Row kRows[] = {
    {.name = "gpt-2", .steps = kGpt2},
    {.name = "phi-2", .steps = kGpt2},
    {.name = "olmo", .steps = kGpt2, .nfc = true},
    {.name = "mpt", .steps = kGpt2, .nfc = true},
    {.name = "smollm", .steps = kStarCoder},
    {.name = "starcoder", .steps = kStarCoder},
    {.name = "refact", .steps = kStarCoder},
    {.name = "command-r", .steps = kStarCoder, .nfc = true},
    {.name = "falcon", .steps = kFalcon},
    {.name = "llama-bpe", .steps = kLlama3, .ignore_merges = true, .add_bos = true},
    {.name = "llama3", .steps = kLlama3, .ignore_merges = true, .add_bos = true},
    {.name = "llama-v3", .steps = kLlama3, .ignore_merges = true, .add_bos = true},
    {.name = "lfm2", .steps = kLlama3, .ignore_merges = true, .add_bos = true},
    {.name = "glm4", .steps = kLlama3, .ignore_merges = true},
    {.name = "dbrx", .steps = kLlama3},
    {.name = "smaug-bpe", .steps = kLlama3},
    {.name = "qwen2", .steps = kQwen2, .nfc = true},
    {.name = "deepseek-r1-qwen", .steps = kQwen2, .nfc = true},
    {.name = "stablelm2", .steps = kQwen2},
    {.name = "qwen35", .steps = kQwen35, .nfc = true},
    {.name = "tekken", .steps = kTekken, .ignore_merges = true, .add_bos = true},
    {.name = "gpt-4o", .steps = kGpt4o, .ignore_merges = true},
    {.name = "llama4", .steps = kGpt4o, .ignore_merges = true},
    {.name = "deepseek-llm", .steps = kDeepSeekLlm},
    {.name = "deepseek-coder", .steps = kDeepSeekCoder},
    {.name = "deepseek-v3", .steps = kDeepSeekV3},
};

}  // namespace

std::vector<std::string_view> ByteLevelNames() {
  std::vector<std::string_view> names;
  for (const Row& row : kRows) names.push_back(row.name);
  return names;
}

NamedPipeline ByteLevelPipeline(std::string_view name) {
  for (const Row& row : kRows) {
    if (row.name != name) continue;
    Pipeline pipeline{.decoding = {.byte_alphabet = true}};
    if (row.nfc) pipeline.normalizers.push_back({.kind = Normalizer::Kind::kForm, .form = unicode::Form::kNfc});
    for (const Step& step : row.steps) {
      pipeline.pre_tokenizers.push_back(
          step.spell_bytes ? PreTokenizer{PreTokenizer::Kind::kSpellBytes}
                           : PreTokenizer{.pattern = Pattern(step.pattern, step.regex), .delimiters = step.delimiters});
    }
    return {std::move(pipeline), row.ignore_merges, row.add_bos};
  }
  Fail(ErrorCode::kUnsupported, "tokenizer.ggml.pre names the pre-tokeniser ", Quoted(name),
       ", which Lodger does not know. Use the model's Hugging Face folder, whose tokenizer.json describes it.");
}

Pipeline SentencePiecePipeline(bool add_space_prefix) {
  const std::string mark(kSpaceMark);
  Pipeline pipeline{.decoding = {.byte_tokens = true, .space_mark = mark, .strips_leading_space = add_space_prefix}};
  if (add_space_prefix) pipeline.normalizers.push_back({.kind = Normalizer::Kind::kPrepend, .content = mark});
  pipeline.normalizers.push_back(
      {.kind = Normalizer::Kind::kReplace, .content = mark, .pattern = Pattern(Pattern::Kind::kLiteral, " ")});
  return pipeline;
}

Pipeline BertPipeline(bool lowercase, bool strip_accents) {
  Pipeline pipeline{.decoding = {.strips_leading_space = true,
                                 .word_prefix = std::string(kContinuationPrefix),
                                 .joins_punctuation = true}};
  BertNormalizer{.strip_accents = strip_accents, .lowercase = lowercase}.AppendSteps(pipeline.normalizers);
  AppendBertSplits(pipeline.pre_tokenizers);
  return pipeline;
}

Pipeline MetaspacePipeline(std::string_view prepend_scheme) {
  using Kind = PreTokenizer::Kind;
  const std::string mark(kSpaceMark);
  Pipeline pipeline{.pre_tokenizers = {{.kind = Kind::kMarkSpaces, .content = mark}},
                    .decoding = {.byte_tokens = true, .space_mark = mark}};
  if (prepend_scheme == "never") return pipeline;
  if (prepend_scheme != "first" && prepend_scheme != "always") {
    Fail(ErrorCode::kUnsupported, kPrependSchemeKey, " is ", Quoted(prepend_scheme),
         ", which Lodger does not know. Convert the model again.");
  }
  pipeline.pre_tokenizers.push_back(
      {.kind = prepend_scheme == "first" ? Kind::kPrefixAtStart : Kind::kPrefixEach, .content = mark});
  pipeline.decoding.strips_leading_space = true;
  return pipeline;
}

}  // namespace lodger::tokenizer
