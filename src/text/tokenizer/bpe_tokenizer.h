// The Tokenizer that both file formats are read into.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger::tokenizer {

// How a token's spelling becomes the bytes that it stands for.
struct Decoding {
  bool byte_alphabet = false;
  bool byte_tokens = false;  // <0x0A> is a line feed
  std::string space_mark;    // stands for a space, unless empty
  bool strips_leading_space = false;
};

// Everything around the merges.
struct Pipeline {
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  Decoding decoding;

  bool spells_bytes() const;
};

class BpeTokenizer final : public Tokenizer {
 public:
  // `added` is in the order of the ids.
  BpeTokenizer(Pipeline pipeline, std::vector<AddedToken> added, Bpe bpe, SpecialTokens special);

  int32_t size() const override { return bpe_.vocabulary().size(); }
  const SpecialTokens& special() const override { return special_; }
  bool IsControl(int32_t id) const override { return Holds(id) && bpe_.vocabulary().is_control(id); }
  std::string_view Spelling(int32_t id) const override { return Holds(id) ? bpe_.vocabulary().spelling(id) : ""; }
  std::vector<int32_t> Encode(std::string_view text, std::span<const ByteRange> trusted) const override;
  std::string_view Piece(int32_t id) const override;
  bool strips_leading_space() const override { return pipeline_.decoding.strips_leading_space; }
  Json ToGgufMetadata() const override;

 private:
  bool Holds(int32_t id) const { return id >= 0 && id < size(); }
  void DecodePieces(std::span<const AddedToken> normalized);
  void CheckBrokenBytes(std::string_view text) const;
  void EncodePassage(Passage passage, Bpe::Encoder& encoder, std::vector<int32_t>& ids) const;

  Pipeline pipeline_;
  std::vector<AddedToken> added_;
  Bpe bpe_;
  SpecialTokens special_;
  AddedTokenFinder raw_finder_;
  AddedTokenFinder normalized_finder_;
  std::string pieces_;
  std::vector<uint32_t> piece_starts_;
};

}  // namespace lodger::tokenizer
