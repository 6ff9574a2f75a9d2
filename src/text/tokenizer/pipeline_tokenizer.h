// The Tokenizer that both file formats are read into.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/word_piece.h"

namespace lodger::tokenizer {

// How a token's spelling becomes the bytes that it stands for.
struct Decoding {
  bool byte_alphabet = false;
  bool byte_tokens = false;  // <0x0A> is a line feed
  std::string space_mark;    // stands for a space, unless empty
  bool strips_leading_space = false;
  std::optional<std::string> word_prefix;  // if set, a space goes before each token that does not start with it
  bool joins_punctuation = false;          // but not before a full stop, a comma and the like
};

// Everything around the model, which turns a word into tokens.
struct Pipeline {
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  Decoding decoding;

  bool spells_bytes() const;
};

class PipelineTokenizer final : public Tokenizer {
 public:
  using Model = std::variant<Bpe, WordPiece>;

  // `added` is in the order of the ids.
  PipelineTokenizer(Pipeline pipeline, std::vector<AddedToken> added, Model model, SpecialTokens special);

  int32_t size() const override { return vocabulary().size(); }
  const SpecialTokens& special() const override { return special_; }
  bool IsControl(int32_t id) const override { return Holds(id) && vocabulary().is_control(id); }
  std::string_view Spelling(int32_t id) const override { return Holds(id) ? vocabulary().spelling(id) : ""; }
  std::vector<int32_t> Encode(std::string_view text, std::span<const ByteRange> trusted) const override;
  std::string_view Piece(int32_t id) const override;
  bool strips_leading_space() const override { return pipeline_.decoding.strips_leading_space; }
  Json ToGgufMetadata() const override;

 private:
  const Vocabulary& vocabulary() const {
    const Bpe* bpe = std::get_if<Bpe>(&model_);
    return bpe != nullptr ? bpe->vocabulary() : std::get<WordPiece>(model_).vocabulary();
  }
  bool Holds(int32_t id) const { return id >= 0 && id < size(); }
  void DecodePieces(std::span<const AddedToken> normalized);
  void CheckBrokenBytes(std::string_view text) const;
  template <class Encoder>
  void EncodePassage(Passage passage, Encoder& encoder, std::vector<int32_t>& ids) const;

  Pipeline pipeline_;
  std::vector<AddedToken> added_;
  Model model_;
  SpecialTokens special_;
  AddedTokenFinder raw_finder_;
  AddedTokenFinder normalized_finder_;
  std::string pieces_;
  std::vector<uint32_t> piece_starts_;
};

}  // namespace lodger::tokenizer
