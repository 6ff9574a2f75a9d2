// Byte-pair encoding: a word starts as its characters, and the best-ranked pair of neighbours merges until none can.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace lodger::tokenizer {

struct BpeOptions {
  bool ignore_merges = false;  // a word that is in the vocabulary is taken whole
  bool byte_fallback = false;  // a character that is not becomes tokens such as <0xE2>
  int32_t unknown = kNoToken;  // failing that it becomes this, or as in `tokenizers` is left out
  bool fuse_unknown = false;
};

class Bpe {
 public:
  static constexpr size_t kMaxMerges = size_t{1} << 24;  // so that a float holds any rank
  static constexpr uint32_t kNoRank = UINT32_MAX;

  // The kinds of the tokens must be final, because no merge may give a control token.
  Bpe(Vocabulary vocabulary, const BpeOptions& options);

  // Ranks come either from a list of merges, best first, or from a score for each token, as in SentencePiece.
  void ReserveMerges(size_t count);
  void AddMerge(std::string_view left, std::string_view right);
  void AddMerge(std::string_view both);  // "left right"
  void SetScores(std::vector<float> scores);

  // Throws if the vocabulary lacks a part of a merge, as `tokenizers` does. Such a merge never applies, and GGUF's
  // readers allow it.
  void CheckMergeParts() const;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const BpeOptions& options() const { return options_; }
  const std::vector<float>& scores() const { return scores_; }  // empty if ranks come from merges
  std::vector<std::pair<std::string_view, std::string_view>> Merges() const;
  int32_t byte_token(uint8_t byte) const { return byte_tokens_[byte]; }
  int32_t CharacterToken(std::string_view character) const;

  // Keeps its memory from one word to the next. A word of n characters takes n log n time.
  class Encoder {
   public:
    explicit Encoder(const Bpe& bpe) : bpe_(bpe) {}
    void Encode(std::string_view word, std::vector<int32_t>& ids);
    // Encodes whatever `ignore_merges` says, and gives the rank of the last merge.
    uint32_t Merge(std::string_view word, std::vector<int32_t>& ids);

   private:
    static constexpr uint32_t kNone = UINT32_MAX;
    struct Symbol {
      int32_t id;
      uint32_t previous;
      uint32_t next;
      uint32_t rank;  // of merging with the next, which gives `merged`
      int32_t merged;
    };

    void Push(int32_t id);
    void PushCharacters(std::string_view word);
    bool PushBytes(std::string_view character);
    void Offer(uint32_t index);

    const Bpe& bpe_;
    std::vector<Symbol> symbols_;
    std::vector<uint64_t> queue_;  // a heap of rank << 32 | symbol, in which an entry is stale if the rank differs
    std::string joined_;
  };

 private:
  // The merges that give one token are chained. A pair is ranked by looking up its joined spelling and walking that
  // token's chain, so loading needs no table of pairs, nor the ids of a merge's parts.
  struct Link {
    uint32_t left_bytes;
    uint32_t next;
  };

  uint32_t Rank(int32_t left, int32_t right, int32_t merged) const;
  int32_t FindMerged(std::string_view left, std::string_view right) const;

  Vocabulary vocabulary_;
  BpeOptions options_;
  std::array<int32_t, 256> byte_tokens_{};
  std::vector<float> scores_;
  std::vector<Link> merges_;           // by rank
  std::vector<uint32_t> first_merge_;  // by token
  int32_t last_merged_ = 0;
};

}  // namespace lodger::tokenizer
