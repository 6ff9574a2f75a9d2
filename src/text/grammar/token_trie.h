// A vocabulary, arranged so that all its tokens can be tried against an automaton at once.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/char_set.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger::grammar {

// Immutable, so threads may share one. It keeps no reference to what it was made from.
class TokenTrie {
 public:
  static constexpr size_t kMaxTokenBytes = 255;  // a longer token is never allowed

  struct Entry {
    std::string_view bytes;
    bool control = false;
  };

  // Nodes are in depth-first order, so a walk reads on to go down, and skips `size` nodes to leave a branch out.
  struct Node {
    uint32_t byte : 8;
    uint32_t token : 24;  // that ends here, or else the vocabulary's size
    uint32_t depth : 8;   // bytes before this one
    uint32_t size : 24;
  };

  // Control tokens and `reserved` are never text: a grammar allows them only by their ids.
  explicit TokenTrie(const Tokenizer& tokenizer, std::span<const int32_t> reserved = {});
  explicit TokenTrie(std::span<const Entry> entries);

  int32_t size() const { return static_cast<int32_t>(kinds_.size()); }
  size_t mask_words() const { return (kinds_.size() + 31) / 32; }
  size_t bytes() const;

  bool IsControl(int32_t id) const { return Is(id, Use::kControl); }
  bool IsText(int32_t id) const { return Is(id, Use::kText); }
  std::string_view Piece(int32_t id) const;
  std::optional<int32_t> Find(std::string_view piece) const;  // it tries them one by one
  std::optional<int32_t> LongestAtStartOf(std::string_view text) const;

  // The characters that can be written one at a time. A grammar that keeps to them has no dead end.
  const CharSet& alphabet() const { return alphabet_; }
  uint32_t longest() const { return longest_; }  // in bytes

  // Most tokens are plain: whole characters that a JSON string holds as they are. Where any such text may follow,
  // they are allowed together, and only the others are walked.
  const CharSet& plain_characters() const { return plain_characters_; }
  void WritePlain(uint32_t max_characters, std::span<uint32_t> mask) const;
  std::span<const Node> all() const { return all_; }
  std::span<const Node> not_plain() const { return not_plain_; }
  // Tokens that are in no trie, each with the one that is there and has the same bytes.
  std::span<const std::pair<int32_t, int32_t>> twins() const { return twins_; }

 private:
  enum class Use : uint8_t { kNever, kText, kControl };
  static constexpr uint32_t kShortMasks = 16;

  bool Is(int32_t id, Use use) const { return id >= 0 && id < size() && kinds_[id] == use; }
  void FindAlphabet();
  std::vector<int32_t> SortText();
  uint32_t CountPlain(std::string_view piece) const;
  std::vector<Node> Arrange(std::span<const int32_t> sorted) const;

  std::string pieces_;
  std::vector<uint32_t> starts_;
  std::vector<Use> kinds_;
  CharSet alphabet_;
  CharSet plain_characters_;
  uint32_t longest_ = 0;
  std::vector<Node> all_;
  std::vector<Node> not_plain_;
  std::vector<std::pair<int32_t, int32_t>> twins_;
  std::vector<uint32_t> plain_masks_;                     // of up to 0, 1, ... kShortMasks characters, then of all
  std::vector<std::pair<uint32_t, int32_t>> long_plain_;  // the lengths and ids of longer ones, sorted
};

inline void SetBit(std::span<uint32_t> mask, uint32_t id) { mask[id / 32] |= uint32_t{1} << (id % 32); }
inline bool HasBit(std::span<const uint32_t> mask, uint32_t id) { return (mask[id / 32] >> (id % 32) & 1) != 0; }

}  // namespace lodger::grammar
