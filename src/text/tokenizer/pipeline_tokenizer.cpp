#include "text/tokenizer/pipeline_tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/byte_alphabet.h"

namespace lodger::tokenizer {
namespace {

// These write no more bytes than the spelling has, and give the end of what they wrote.
char* WriteSpelling(std::string_view spelling, char* out) { return std::copy(spelling.begin(), spelling.end(), out); }

// A spelling with a character outside the byte alphabet stands for itself.
char* WriteBytesOf(std::string_view spelling, char* const start) {
  char* out = start;
  for (size_t at = 0; at < spelling.size(); ++at) {
    size_t letter = static_cast<uint8_t>(spelling[at]);
    if (letter >= 0x80) {
      const bool two_bytes = letter >= 0xc2 && letter < 0xe0 && at + 1 < spelling.size();
      letter = two_bytes ? (letter & 0x1f) << 6 | (spelling[++at] & 0x3f) : kByteOfLetter.size();
    }
    if (letter >= kByteOfLetter.size() || kByteOfLetter[letter] < 0) return WriteSpelling(spelling, start);
    *out++ = static_cast<char>(kByteOfLetter[letter]);
  }
  return out;
}

char* WriteWithSpaces(std::string_view spelling, std::string_view space_mark, char* out) {
  if (space_mark.empty()) return WriteSpelling(spelling, out);
  while (!spelling.empty()) {
    const bool is_mark = spelling.front() == space_mark.front() && spelling.starts_with(space_mark);
    *out++ = is_mark ? ' ' : spelling.front();
    spelling.remove_prefix(is_mark ? space_mark.size() : 1);
  }
  return out;
}

// This one may write one byte more.
char* WriteWordPiece(std::string_view spelling, std::string_view prefix, bool joins_punctuation, char* out) {
  constexpr std::string_view kJoined[] = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
  if (spelling.starts_with(prefix)) return WriteSpelling(spelling.substr(prefix.size()), out);
  const auto begins = [&](std::string_view start) { return spelling.starts_with(start); };
  if (!joins_punctuation || std::ranges::none_of(kJoined, begins)) *out++ = ' ';
  return WriteSpelling(spelling, out);
}

// Appends the ids of the added tokens in `text`, and calls `between` with each stretch that they leave.
template <class Between>
void AroundAddedTokens(const AddedTokenFinder& finder, std::string_view text, std::string_view trust,
                       std::vector<int32_t>& ids, Between between) {
  size_t done = 0;
  for (const AddedTokenFinder::Match& match : finder.FindAll(text, trust)) {
    if (done < match.range.begin) between(done, match.range.begin - done);
    ids.push_back(match.id);
    done = match.range.end;
  }
  if (done < text.size()) between(done, text.size() - done);
}

}  // namespace

bool Pipeline::spells_bytes() const {
  return std::any_of(pre_tokenizers.begin(), pre_tokenizers.end(),
                     [](const PreTokenizer& step) { return step.kind == PreTokenizer::Kind::kSpellBytes; });
}

PipelineTokenizer::PipelineTokenizer(Pipeline pipeline, std::vector<AddedToken> added, Model model,
                                     SpecialTokens special)
    : pipeline_(std::move(pipeline)), added_(std::move(added)), model_(std::move(model)), special_(std::move(special)) {
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (AddedToken token : added_) {
    if (token.normalized) {
      Passage passage{token.content, std::string(token.content.size(), kTrusted)};
      Normalize(pipeline_.normalizers, passage);
      if (passage.text.size() > Vocabulary::kMaxTokenBytes) {
        Fail(ErrorCode::kLimit, "Token ", token.id, " has more than ", Grouped(Vocabulary::kMaxTokenBytes),
             " bytes once it is normalised.");
      }
      token.content = std::move(passage.text);
    }
    (token.normalized ? normalized : raw).push_back(std::move(token));
  }
  DecodePieces(normalized);
  raw_finder_ = AddedTokenFinder(std::move(raw));
  normalized_finder_ = AddedTokenFinder(std::move(normalized));
}

// `normalized` is in the order of the ids.
void PipelineTokenizer::DecodePieces(std::span<const AddedToken> normalized) {
  const Vocabulary& vocabulary = this->vocabulary();
  const Decoding& decoding = pipeline_.decoding;
  size_t room = vocabulary.bytes() + (decoding.word_prefix ? vocabulary.size() : 0);
  for (const AddedToken& token : normalized) room += token.content.size();
  if (room > Vocabulary::kMaxBytes) Fail(ErrorCode::kLimit, "The normalised vocabulary takes more than 1 GiB.");
  pieces_.resize(room);
  piece_starts_.resize(static_cast<size_t>(size()) + 1);
  char* out = pieces_.data();
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    std::string_view spelling = vocabulary.spelling(id);
    const TokenKind kind = vocabulary.kind(id);
    if (!normalized.empty() && normalized.front().id == id) {
      if (kind == TokenKind::kAdded) spelling = normalized.front().content;
      normalized = normalized.subspan(1);
    }
    if (decoding.word_prefix && kind != TokenKind::kUnused) {
      out = WriteWordPiece(spelling, *decoding.word_prefix, decoding.joins_punctuation, out);
    } else if (vocabulary.is_control(id)) {
      out = WriteSpelling(spelling, out);
    } else if (decoding.byte_tokens && ByteOfSpelling(spelling) >= 0) {
      *out++ = static_cast<char>(ByteOfSpelling(spelling));
    } else if (decoding.byte_alphabet && kind == TokenKind::kNormal) {
      out = WriteBytesOf(spelling, out);
    } else if (kind != TokenKind::kUnused) {
      out = WriteWithSpaces(spelling, decoding.space_mark, out);
    }
    piece_starts_[id + 1] = static_cast<uint32_t>(out - pieces_.data());
  }
}

std::string_view PipelineTokenizer::Piece(int32_t id) const {
  if (!Holds(id)) return {};
  return {pieces_.data() + piece_starts_[id], piece_starts_[id + 1] - piece_starts_[id]};
}

void PipelineTokenizer::CheckBrokenBytes(std::string_view text) const {
  const bool spells_bytes = pipeline_.spells_bytes();
  const Bpe* bpe = std::get_if<Bpe>(&model_);
  const auto has_token = [&](uint8_t byte) {
    if (bpe == nullptr) return false;
    if (!spells_bytes) return bpe->byte_token(byte) != kNoToken;
    std::string letter;
    AppendUtf8(letter, kLetterOfByte[byte]);
    return bpe->CharacterToken(letter) != kNoToken;
  };
  for (size_t at = FindBrokenUtf8(text); at < text.size();) {
    const Utf8Char character = DecodeUtf8(text, at);
    const std::string_view bytes = text.substr(at, character.size);
    if (!character.valid && !std::all_of(bytes.begin(), bytes.end(), has_token)) {
      Fail(ErrorCode::kInvalidArgument, "The text is not valid UTF-8 at byte ", Grouped(at),
           ", and the vocabulary has no token for ", Quoted(bytes), ". Save the text as UTF-8.");
    }
    at += character.size;
  }
}

template <class Encoder>
void PipelineTokenizer::EncodePassage(Passage passage, Encoder& encoder, std::vector<int32_t>& ids) const {
  Normalize(pipeline_.normalizers, passage);
  const std::string_view text = passage.text;
  AroundAddedTokens(normalized_finder_, text, passage.trust, ids, [&](size_t at, size_t size) {
    const Words words = SplitIntoWords(pipeline_.pre_tokenizers, text.substr(at, size), passage.at_start && at == 0);
    for (const ByteRange word : words.ranges) {
      encoder.Encode(std::string_view(words.text).substr(word.begin, word.end - word.begin), ids);
    }
  });
}

std::vector<int32_t> PipelineTokenizer::Encode(std::string_view text, std::span<const ByteRange> trusted) const {
  constexpr size_t kMaxTextBytes = size_t{1} << 28;
  if (text.size() > kMaxTextBytes) {
    Fail(ErrorCode::kLimit, "The text has ", Grouped(text.size()), " bytes; the limit is ", Grouped(kMaxTextBytes),
         ". Split it into parts.");
  }
  CheckBrokenBytes(text);
  std::string trust(text.size(), kUntrusted);
  for (const ByteRange range : trusted) {
    if (range.begin > range.end || range.end > text.size()) {
      Fail(ErrorCode::kInternal, "A trusted range lies outside the text.");
    }
    std::fill_n(trust.data() + range.begin, range.end - range.begin, kTrusted);
  }
  std::vector<int32_t> ids;
  const auto encode = [&]<class Kind>(const Kind& model) {
    typename Kind::Encoder encoder(model);
    AroundAddedTokens(raw_finder_, text, trust, ids, [&](size_t at, size_t size) {
      EncodePassage({std::string(text.substr(at, size)), trust.substr(at, size), at == 0}, encoder, ids);
    });
  };
  std::visit(encode, model_);
  return ids;
}

}  // namespace lodger::tokenizer
