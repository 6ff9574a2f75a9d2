#include "text/tokenizer/gguf_tokens.h"

#include <algorithm>
#include <array>

namespace lodger::tokenizer {
namespace {

enum class Lineage : uint8_t { kOther, kQwen, kPhi3, kPhi4Mini, kGemma3, kGemma4 };

Lineage LineageOf(const Metadata& metadata, const Vocabulary& vocabulary) {
  const std::optional<std::string_view> model = TokenizerModelOf(metadata);
  const std::optional<std::string_view> pre = metadata.String(GgufKey("pre"));
  const bool phi = metadata.String("general.architecture") == "phi3";
  if (model == "gemma4") return Lineage::kGemma4;
  if (model == "llama" && metadata.String("general.architecture") == "gemma3") return Lineage::kGemma3;
  if (pre == "qwen2" || pre == "qwen35") return Lineage::kQwen;
  // Phi-3 is also published with Llama's architecture.
  if (model == "llama" && (phi || vocabulary.Find("<|placeholder1|>") != kNoToken)) return Lineage::kPhi3;
  if (phi && pre == "gpt-4o") return Lineage::kPhi4Mini;
  return Lineage::kOther;
}

bool IsPhi(Lineage lineage) { return lineage == Lineage::kPhi3 || lineage == Lineage::kPhi4Mini; }

// A converter keeps one id of generation_config.json's list, and often not the one that ends a turn of a chat.
std::vector<std::string_view> TurnEnds(Lineage lineage) {
  std::vector<std::string_view> ends = {"<|eot_id|>",    "<|eom_id|>", "<|end_of_text|>", "<|im_end|>",
                                        "<end_of_turn>", "<turn|>",    "<eos>",           "<|tool_response>"};
  if (lineage == Lineage::kQwen || IsPhi(lineage)) ends.emplace_back("<|endoftext|>");
  if (IsPhi(lineage)) ends.emplace_back("<|end|>");
  if (lineage == Lineage::kPhi3) ends.emplace_back("<|assistant|>");
  return ends;
}

// Many published files of Gemma mark one of these as a mere word. It would then end no reply, or be spelt out in
// pieces.
bool FramesGemmasTurns(std::string_view spelling) {
  constexpr auto kFrame =
      std::to_array<std::string_view>({"<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>", "<|turn>", "<turn|>"});
  return std::ranges::find(kFrame, spelling) != kFrame.end();
}

// Converters mark Gemma 4's channel and tool tokens as ordinary added ones, and did so with Phi-3's roles. A message
// could then forge them. Old files also mark their padding as added.
TokenKind KindInFolder(TokenKind kind, std::string_view spelling, int32_t id, Lineage lineage) {
  const bool gemma = lineage == Lineage::kGemma3 || lineage == Lineage::kGemma4;
  if (gemma && FramesGemmasTurns(spelling)) return TokenKind::kControl;
  if (kind != TokenKind::kAdded && kind != TokenKind::kUnknown) return kind;
  if (spelling.starts_with("[PAD") && spelling == Concat("[PAD", id, "]")) return TokenKind::kUnused;
  const bool marker = spelling.starts_with("<|") || spelling.ends_with("|>");
  return marker && (lineage == Lineage::kGemma4 || lineage == Lineage::kPhi3) ? TokenKind::kControl : kind;
}

std::vector<AddedToken> ReadKinds(const Metadata& metadata, Lineage lineage, Vocabulary& vocabulary) {
  const std::optional<std::vector<int64_t>> types = metadata.Integers(GgufKey("token_type"));
  if (!types) return {};
  CheckOnePerToken(types->size(), "token_type", vocabulary.size());
  std::vector<AddedToken> added;
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const int64_t type = (*types)[id];
    if (type < static_cast<int>(TokenKind::kNormal) || type > static_cast<int>(TokenKind::kByte)) {
      Fail(ErrorCode::kBadModel, GgufKey("token_type"), " gives token ", id, " the unknown type ", type,
           ". Convert the model again.");
    }
    vocabulary.set_kind(id, KindInFolder(static_cast<TokenKind>(type), vocabulary.spelling(id), id, lineage));
    if (vocabulary.is_control(id) || vocabulary.kind(id) == TokenKind::kAdded) {
      added.push_back({std::string(vocabulary.spelling(id)), id, vocabulary.is_control(id)});
    }
  }
  return added;
}

void GuessFlags(const Metadata& metadata, Lineage lineage, std::vector<AddedToken>& added) {
  const std::optional<std::string_view> model = TokenizerModelOf(metadata);
  const bool like_gemma = model == "llama" && !AddsSpacePrefix(metadata);
  for (AddedToken& token : added) {
    const std::string_view content = token.content;
    const bool is_role = content != "<unk>" && content != "<s>" && !content.starts_with("<|endof");
    token.strip_right = IsPhi(lineage) && is_role;
    // Gemma's runs of spaces are written with spaces, but SentencePiece finds them among its marks.
    token.normalized = !token.control && (model == "bert" || (like_gemma && content.starts_with(' ')));
  }
}

void ReadFlags(const Json& details, std::vector<AddedToken>& added) {
  for (const auto& [name, flag] : kAddedTokenFlags) {
    const Json* ids = details.Given(name);
    if (ids == nullptr) continue;
    for (const Json& entry : ids->AsArray(name)) {
      const int64_t id = entry.AsInteger(name);
      const auto token = std::ranges::lower_bound(added, id, {}, [](const AddedToken& t) { return int64_t{t.id}; });
      // The file leaves out tokens that the weights have no row for.
      if (token != added.end() && token->id == id) (*token).*flag = true;
    }
  }
}

std::optional<int32_t> ReadTokenId(const Metadata& metadata, std::string_view name, const Vocabulary& vocabulary,
                                   int32_t conventional = kNoToken) {
  const std::string key = GgufKey(Concat(name, "_token_id"));
  const int64_t id = metadata.Integer(key).value_or(conventional < vocabulary.size() ? conventional : kNoToken);
  if (id == kNoToken || id == UINT32_MAX) return std::nullopt;
  if (id < 0 || id >= vocabulary.size()) {
    Fail(ErrorCode::kBadModel, key, " is ", id, ", but there are only ", Grouped(vocabulary.size()),
         " tokens. Convert the model again.");
  }
  return static_cast<int32_t>(id);
}

// BERT's input is always framed. Its BOS and EOS may be whatever config.json said, so they count last.
SpecialTokens ReadBertTokens(const Metadata& metadata, const Vocabulary& vocabulary) {
  const auto read = [&](std::string_view name, std::string_view spelling, std::string_view other_name) {
    std::optional<int32_t> id = ReadTokenId(metadata, name, vocabulary, vocabulary.Find(spelling));
    if (!id) id = ReadTokenId(metadata, other_name, vocabulary);
    if (!id) Fail(ErrorCode::kBadModel, "The GGUF file has no ", spelling, " token. Convert the model again.");
    return *id;
  };
  const int32_t start = read("cls", "[CLS]", "bos");
  const int32_t separator = read("seperator", "[SEP]", "eos");  // as GGUF spells it
  return {.bos = start,
          .unknown = ReadTokenId(metadata, "unknown", vocabulary, vocabulary.Find("[UNK]")),
          .padding = ReadTokenId(metadata, "padding", vocabulary),
          .add_bos = true,
          .single = {.before = {start}, .after = {separator}},
          .pair = BertPair(start, separator)};
}

SpecialTokens ReadDecoderTokens(const Metadata& metadata, const Vocabulary& vocabulary, Lineage lineage, bool add_bos) {
  const bool sentence_piece = TokenizerModelOf(metadata) == "llama";
  const auto read = [&](std::string_view name, int32_t conventional = kNoToken) {
    return ReadTokenId(metadata, name, vocabulary, sentence_piece ? conventional : kNoToken);
  };
  SpecialTokens special{
      .bos = read("bos", 1), .eos = read("eos", 2), .unknown = read("unknown", 0), .padding = read("padding")};
  // Gemma 4's first files say no, but it cannot do without.
  if (special.bos && (lineage == Lineage::kGemma4 || metadata.Bool(GgufKey("add_bos_token")).value_or(add_bos))) {
    special.add_bos = true;
    special.single.before = {*special.bos};
  }
  if (special.eos && metadata.Bool(GgufKey("add_eos_token")).value_or(false)) special.single.after = {*special.eos};
  Framing pair = special.single;
  pair.between = pair.after;
  if (metadata.Bool(GgufKey("add_sep_token")).value_or(false)) {
    if (const std::optional<int32_t> separator = read("seperator")) pair.between.push_back(*separator);
  }
  special.pair = std::move(pair);
  for (const std::optional<int32_t> id : {special.eos, read("eot"), read("eom")}) special.AddEnd(id);
  return special;
}

}  // namespace

std::optional<std::string_view> TokenizerModelOf(const Metadata& metadata) {
  if (metadata.String(GgufKey("pre")) == "gemma4" && metadata.Has(GgufKey("merges"))) return "gemma4";
  return metadata.String(GgufKey("model"));
}

bool AddsSpacePrefix(const Metadata& metadata) {
  const bool gemma = metadata.String("general.architecture").value_or("").starts_with("gemma");
  return metadata.Bool(GgufKey("add_space_prefix")).value_or(!gemma);
}

void CheckOnePerToken(size_t count, std::string_view name, size_t token_count) {
  if (count != token_count) {
    Fail(ErrorCode::kBadModel, GgufKey(name), " has ", Grouped(count), " values, but there are ", Grouped(token_count),
         " tokens. Convert the model again.");
  }
}

GgufTokens ReadGgufTokens(const Metadata& metadata, const Json& details, bool add_bos, Vocabulary& vocabulary) {
  const Lineage lineage = details.is_null() ? LineageOf(metadata, vocabulary) : Lineage::kOther;
  GgufTokens tokens{.added = ReadKinds(metadata, lineage, vocabulary)};
  tokens.special = TokenizerModelOf(metadata) == "bert" ? ReadBertTokens(metadata, vocabulary)
                                                        : ReadDecoderTokens(metadata, vocabulary, lineage, add_bos);
  if (!details.is_null()) {
    ReadFlags(details, tokens.added);
    return tokens;
  }
  GuessFlags(metadata, lineage, tokens.added);
  for (const std::string_view spelling : TurnEnds(lineage)) {
    if (const int32_t id = vocabulary.Find(spelling); id != kNoToken && vocabulary.is_control(id)) {
      tokens.special.AddEnd(id);
    }
  }
  return tokens;
}

}  // namespace lodger::tokenizer
