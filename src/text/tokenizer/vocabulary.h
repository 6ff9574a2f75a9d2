// The tokens by id and by spelling, in a few flat arrays, because building them is part of every start.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lodger::tokenizer {

inline constexpr int32_t kNoToken = -1;

// The values are those of GGUF's tokenizer.ggml.token_type.
enum class TokenKind : uint8_t { kNormal = 1, kUnknown = 2, kControl = 3, kAdded = 4, kUnused = 5, kByte = 6 };

class Vocabulary {
 public:
  static constexpr size_t kMaxTokens = (size_t{1} << 24) - 1;
  static constexpr size_t kMaxTokenBytes = 4096;
  static constexpr size_t kMaxBytes = size_t{1} << 30;

  Vocabulary() = default;
  // All start as kNormal, or kUnused if empty. Of two with the same spelling, Find gives the first.
  explicit Vocabulary(std::span<const std::string_view> spellings);

  // Gives the next id to a token that Find does not see.
  int32_t Append(std::string_view spelling);

  int32_t size() const { return static_cast<int32_t>(kinds_.size()); }
  size_t bytes() const { return text_.size(); }
  bool has_duplicates() const { return has_duplicates_; }
  int32_t Find(std::string_view spelling) const;  // kNoToken if there is none

  std::string_view spelling(int32_t id) const { return {text_.data() + starts_[id], starts_[id + 1] - starts_[id]}; }
  TokenKind kind(int32_t id) const { return kinds_[id]; }
  void set_kind(int32_t id, TokenKind kind) { kinds_[id] = kind; }
  bool is_control(int32_t id) const { return kind(id) == TokenKind::kControl || kind(id) == TokenKind::kUnknown; }

 private:
  // The slot that holds the spelling, or the empty one where it belongs.
  size_t Probe(std::string_view spelling, uint64_t hash) const;

  std::string text_;
  std::vector<uint32_t> starts_ = {0};
  std::vector<TokenKind> kinds_;
  std::vector<uint32_t> slots_ = {0};  // 0 if empty, else (id + 1) << 8 with a byte of the hash
  bool has_duplicates_ = false;
};

// The byte that a spelling such as "<0x0A>" stands for, or -1.
int ByteOfSpelling(std::string_view spelling);

}  // namespace lodger::tokenizer
