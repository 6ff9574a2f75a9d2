#include "text/tokenizer/json_pipeline.h"

#include <algorithm>

#include "base/utf8.h"

namespace lodger::tokenizer {
namespace {

// In the order of unicode::Form and of Delimiters.
constexpr std::string_view kForms[] = {"NFC", "NFD", "NFKC", "NFKD"};
constexpr std::string_view kBehaviors[] = {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"};

// The number of names if it is none of them.
size_t IndexIn(std::span<const std::string_view> names, std::string_view name) {
  return static_cast<size_t>(std::find(names.begin(), names.end(), name) - names.begin());
}

const std::string& Text(const Json& object, std::string_view key) { return Required(object, key).AsString(key); }

const std::string& Character(const Json& object, std::string_view key) {
  const std::string& text = Text(object, key);
  if (text.empty() || DecodeUtf8(text, 0).size != text.size()) {
    Fail(ErrorCode::kInvalidArgument, key, " must be one character, not ", Quoted(text), ".");
  }
  return text;
}

Pattern ReadPattern(const Json& step) {
  const Json& pattern = Required(step, "pattern");
  if (pattern.Given("Regex") != nullptr) return Pattern(Pattern::Kind::kRegex, Text(pattern, "Regex"));
  return Pattern(Pattern::Kind::kLiteral, Text(pattern, "String"));
}

Delimiters ReadBehavior(const Json& step) {
  if (step.Given("behavior") == nullptr) return Delimiters::kIsolated;
  const size_t index = IndexIn(kBehaviors, Text(step, "behavior"));
  if (index == std::size(kBehaviors)) RefusePart("split behaviour", Text(step, "behavior"));
  return static_cast<Delimiters>(index);
}

std::string_view ReadPrependScheme(const Json& metaspace) {
  if (!Flag(metaspace, "add_prefix_space", true)) return "never";
  if (metaspace.Given("prepend_scheme") == nullptr) return "always";
  const std::string& scheme = Text(metaspace, "prepend_scheme");
  if (scheme != "always" && scheme != "first" && scheme != "never") RefusePart("prepend scheme", scheme);
  return scheme;
}

void AddNormalizer(const Json& step, std::vector<Normalizer>& out) {
  using Kind = Normalizer::Kind;
  const std::string_view type = TypeOf(step);
  if (const size_t form = IndexIn(kForms, type); form < std::size(kForms)) {
    out.push_back({.kind = Kind::kForm, .form = static_cast<unicode::Form>(form)});
  } else if (type == "Lowercase") {
    out.push_back({.kind = Kind::kLowercase});
  } else if (type == "BertNormalizer") {
    const bool lowercase = Flag(step, "lowercase", true);
    const BertNormalizer bert{.clean_text = Flag(step, "clean_text", true),
                              .space_ideographs = Flag(step, "handle_chinese_chars", true),
                              .strip_accents = Flag(step, "strip_accents", lowercase),
                              .lowercase = lowercase};
    bert.AppendSteps(out);
  } else if (type == "Prepend") {
    out.push_back({.kind = Kind::kPrepend, .content = Text(step, "prepend")});
  } else if (type == "Replace") {
    out.push_back({.kind = Kind::kReplace, .content = Text(step, "content"), .pattern = ReadPattern(step)});
  } else if (type == "Strip") {
    if (Flag(step, "strip_left")) out.push_back({.kind = Kind::kStripLeft});
    if (Flag(step, "strip_right")) out.push_back({.kind = Kind::kStripRight});
  } else {
    RefusePart("normaliser", type);
  }
}

void AddPreTokenizer(const Json& step, std::vector<PreTokenizer>& out) {
  using Kind = PreTokenizer::Kind;
  const auto split = [&](Pattern pattern, Delimiters delimiters, bool invert = false) {
    out.push_back({Kind::kSplit, std::move(pattern), delimiters, invert});
  };
  const auto rewrite = [&](Kind kind, std::string_view content) {
    out.push_back({.kind = kind, .content = std::string(content)});
  };
  const std::string_view type = TypeOf(step);
  if (type == "Split") {
    split(ReadPattern(step), ReadBehavior(step), Flag(step, "invert"));
  } else if (type == "ByteLevel") {
    if (Flag(step, "add_prefix_space", true)) rewrite(Kind::kPrefixEach, " ");
    if (Flag(step, "use_regex", true)) split(Pattern(Pattern::Kind::kRegex, kGpt2Pattern), Delimiters::kIsolated);
    rewrite(Kind::kSpellBytes, "");
  } else if (type == "Digits") {
    split(Pattern(Pattern::Kind::kNumeric),
          Flag(step, "individual_digits") ? Delimiters::kIsolated : Delimiters::kContiguous);
  } else if (type == "Punctuation") {
    split(Pattern(Pattern::Kind::kPunctuation), ReadBehavior(step));
  } else if (type == "BertPreTokenizer") {
    AppendBertSplits(out);
  } else if (type == "WhitespaceSplit") {
    split(Pattern(Pattern::Kind::kWhiteSpace), Delimiters::kRemoved);
  } else if (type == "Metaspace") {
    const std::string& mark = Character(step, "replacement");
    const std::string_view scheme = ReadPrependScheme(step);
    rewrite(Kind::kMarkSpaces, mark);
    if (scheme != "never") rewrite(scheme == "first" ? Kind::kPrefixAtStart : Kind::kPrefixEach, mark);
    if (Flag(step, "split", true)) split(Pattern(Pattern::Kind::kLiteral, mark), Delimiters::kMergedWithNext);
  } else {
    RefusePart("pre-tokeniser", type);
  }
}

// Only decoders that give each token fixed bytes can stream.
Decoding ReadDecoding(std::span<const Json* const> steps) {
  Decoding decoding;
  bool fused = false;
  for (const Json* step : steps) {
    const std::string_view type = TypeOf(*step);
    if (type == "ByteLevel") {
      decoding.byte_alphabet = true;
    } else if (type == "ByteFallback") {
      decoding.byte_tokens = true;
    } else if (type == "WordPiece" && steps.size() == 1) {
      decoding.word_prefix = Text(*step, "prefix");
      decoding.joins_punctuation = Flag(*step, "cleanup", true);
      decoding.strips_leading_space = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Metaspace" && decoding.space_mark.empty()) {
      decoding.space_mark = Character(*step, "replacement");
      decoding.strips_leading_space = ReadPrependScheme(*step) != "never";
    } else if (type == "Replace" && decoding.space_mark.empty() && Text(*step, "content") == " " &&
               Required(*step, "pattern").Given("String") != nullptr) {
      decoding.space_mark = Text(Required(*step, "pattern"), "String");
    } else if (type == "Strip" && fused && Text(*step, "content") == " " && Required(*step, "start") == Json(1) &&
               Required(*step, "stop") == Json(0)) {
      decoding.strips_leading_space = true;
    } else {
      RefusePart("decoder", step->Dump());
    }
  }
  if (decoding.byte_alphabet && !decoding.space_mark.empty()) RefusePart("decoder", "ByteLevel with a space mark");
  return decoding;
}

// For a file that names no decoder: undo what encoding does to spaces and bytes.
Decoding InferDecoding(const Pipeline& pipeline) {
  Decoding decoding{.byte_alphabet = pipeline.spells_bytes()};
  if (decoding.byte_alphabet) return decoding;
  for (const Normalizer& step : pipeline.normalizers) {
    if (step.pattern.Is(Pattern::Kind::kLiteral, " ") && step.content == kSpaceMark) decoding.space_mark = kSpaceMark;
    if (step.kind == Normalizer::Kind::kPrepend && step.content == kSpaceMark) decoding.strips_leading_space = true;
  }
  for (const PreTokenizer& step : pipeline.pre_tokenizers) {
    if (step.kind == PreTokenizer::Kind::kMarkSpaces) {
      decoding.space_mark = step.content;
    } else if (step.kind != PreTokenizer::Kind::kSplit) {
      decoding.strips_leading_space = true;
    }
  }
  return decoding;
}

}  // namespace

const Json& Required(const Json& object, std::string_view key) {
  const Json* value = object.Given(key);
  if (value == nullptr) Fail(ErrorCode::kInvalidArgument, "\"", key, "\" is missing.");
  return *value;
}

bool Flag(const Json& object, std::string_view key, bool fallback) {
  const Json* value = object.Given(key);
  return value != nullptr ? value->AsBool(key) : fallback;
}

std::string_view TypeOf(const Json& object) { return Text(object, "type"); }

std::vector<const Json*> StepsOf(const Json* part, std::string_view key) {
  if (part == nullptr) return {};
  if (TypeOf(*part) != "Sequence") return {part};
  std::vector<const Json*> steps;
  for (const Json& child : Required(*part, key).AsArray(key)) {
    for (const Json* step : StepsOf(&child, key)) steps.push_back(step);
    if (steps.size() > kMaxSteps) Fail(ErrorCode::kLimit, "tokenizer.json lists more than ", kMaxSteps, " ", key, ".");
  }
  return steps;
}

void RefusePart(std::string_view part, std::string_view name) {
  Fail(ErrorCode::kUnsupported, "tokenizer.json uses the ", part, " ", Quoted(name),
       ", which Lodger does not support.");
}

Pipeline ReadPipeline(const Json& tokenizer) {
  Pipeline pipeline;
  for (const Json* step : StepsOf(tokenizer.Given("normalizer"), "normalizers")) {
    AddNormalizer(*step, pipeline.normalizers);
  }
  for (const Json* step : StepsOf(tokenizer.Given("pre_tokenizer"), "pretokenizers")) {
    AddPreTokenizer(*step, pipeline.pre_tokenizers);
  }
  const std::vector<const Json*> decoders = StepsOf(tokenizer.Given("decoder"), "decoders");
  pipeline.decoding = decoders.empty() ? InferDecoding(pipeline) : ReadDecoding(decoders);
  return pipeline;
}

}  // namespace lodger::tokenizer
