#include "text/grammar/token_trie.h"

#include <algorithm>
#include <bitset>

#include "base/utf8.h"

namespace lodger::grammar {
namespace {

constexpr size_t kMaxTrieNodes = (size_t{1} << 24) - 1;

std::vector<TokenTrie::Entry> EntriesOf(const Tokenizer& tokenizer, std::span<const int32_t> reserved) {
  std::vector<TokenTrie::Entry> entries(static_cast<size_t>(tokenizer.size()));
  for (int32_t id = 0; id < tokenizer.size(); ++id) entries[id] = {tokenizer.Piece(id), tokenizer.IsControl(id)};
  const auto reserve = [&](int32_t id) {
    if (id >= 0 && id < tokenizer.size()) entries[id].control = true;
  };
  std::ranges::for_each(reserved, reserve);
  reserve(tokenizer.special().unknown.value_or(-1));
  return entries;
}

size_t SharedBytes(std::string_view a, std::string_view b) {
  return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
}

// The characters whose UTF-8 begins with `byte`.
CharRange BegunBy(uint32_t byte) {
  if (byte < 0x80) return {byte, byte};
  const uint32_t more = byte < 0xe0 ? 1 : byte < 0xf0 ? 2 : 3;
  const char32_t first = (byte & (0x3fU >> more)) << (6 * more);
  const char32_t least = more == 1 ? 0x80 : more == 2 ? 0x800 : 0x10000;
  return {std::max(first, least), std::min<char32_t>(first + (1U << (6 * more)) - 1, kLastCharacter)};
}

}  // namespace

TokenTrie::TokenTrie(const Tokenizer& tokenizer, std::span<const int32_t> reserved)
    : TokenTrie(EntriesOf(tokenizer, reserved)) {}

TokenTrie::TokenTrie(std::span<const Entry> entries) : starts_{0} {
  for (const Entry& entry : entries) {
    const bool fits = !entry.bytes.empty() && entry.bytes.size() <= kMaxTokenBytes;
    kinds_.push_back(entry.control ? Use::kControl : fits ? Use::kText : Use::kNever);
    pieces_ += entry.bytes;
    starts_.push_back(static_cast<uint32_t>(pieces_.size()));
  }
  FindAlphabet();
  // Patterns and published grammars often leave out DEL and the two separators, which would cost them the short cut.
  plain_characters_ = alphabet_ - CharSet({{0, 0x1f}, {'"', '"'}, {'\\', '\\'}, {0x7f, 0x7f}, {0x2028, 0x2029}});

  const std::vector<int32_t> sorted = SortText();
  std::vector<int32_t> others;
  const size_t words = mask_words();
  plain_masks_.resize((kShortMasks + 2) * words);
  for (const int32_t id : sorted) {
    longest_ = std::max(longest_, static_cast<uint32_t>(Piece(id).size()));
    const uint32_t length = CountPlain(Piece(id));
    if (length == 0) {
      others.push_back(id);
      continue;
    }
    SetBit(std::span(plain_masks_).subspan(std::min(length, kShortMasks + 1) * words), id);
    if (length > kShortMasks) long_plain_.emplace_back(length, id);
  }
  for (size_t at = words; at < plain_masks_.size(); ++at) plain_masks_[at] |= plain_masks_[at - words];
  std::sort(long_plain_.begin(), long_plain_.end());
  all_ = Arrange(sorted);
  not_plain_ = Arrange(others);
}

void TokenTrie::FindAlphabet() {
  std::bitset<256> bytes;
  std::vector<CharRange> ranges;
  for (int32_t id = 0; id < size(); ++id) {
    if (!IsText(id)) continue;
    const std::string_view piece = Piece(id);
    const Utf8Char first = DecodeUtf8(piece, 0);
    if (first.valid && first.size == piece.size()) ranges.push_back({first.code, first.code});
    if (piece.size() == 1) bytes.set(static_cast<uint8_t>(piece[0]));
  }
  const bool finishes_characters = ((bytes >> 0x80) << 0xc0).count() == 0x40;
  for (uint32_t byte = 0xc2; byte <= 0xf4 && finishes_characters; ++byte) {
    if (bytes[byte]) ranges.push_back(BegunBy(byte));
  }
  for (int32_t id = 0; id < size() && !finishes_characters; ++id) {
    if (IsText(id) && FindBrokenUtf8(Piece(id)) != std::string_view::npos) kinds_[id] = Use::kNever;
  }
  alphabet_ = CharSet(std::move(ranges));
}

// The text tokens in the order of their bytes, without twins. Throws if no trie can hold them.
std::vector<int32_t> TokenTrie::SortText() {
  std::vector<std::pair<uint64_t, int32_t>> keyed;  // by the first eight bytes, which decide nearly always
  for (int32_t id = 0; id < size(); ++id) {
    if (!IsText(id)) continue;
    const std::string_view piece = Piece(id);
    uint64_t key = 0;
    for (size_t at = 0; at < 8; ++at) key = key << 8 | (at < piece.size() ? static_cast<uint8_t>(piece[at]) : 0U);
    keyed.emplace_back(key, id);
  }
  std::sort(keyed.begin(), keyed.end(), [this](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : Piece(a.second) < Piece(b.second);
  });
  std::vector<int32_t> sorted;
  size_t nodes = 0;
  for (const auto& [key, id] : keyed) {
    const std::string_view before = sorted.empty() ? "" : Piece(sorted.back());
    nodes += Piece(id).size() - SharedBytes(before, Piece(id));
    if (before == Piece(id)) {
      twins_.emplace_back(id, sorted.back());
    } else {
      sorted.push_back(id);
    }
  }
  if (nodes > kMaxTrieNodes) {
    Fail(ErrorCode::kLimit, "The vocabulary is too large for constrained output: its tokens have more than ",
         Grouped(kMaxTrieNodes), " different beginnings.");
  }
  return sorted;
}

// 0 unless all the characters are plain.
uint32_t TokenTrie::CountPlain(std::string_view piece) const {
  uint32_t count = 0;
  for (size_t at = 0; at < piece.size(); ++count) {
    const Utf8Char next = DecodeUtf8(piece, at);
    if (!next.valid || !plain_characters_.Contains(next.code)) return 0;
    at += next.size;
  }
  return count;
}

std::vector<TokenTrie::Node> TokenTrie::Arrange(std::span<const int32_t> sorted) const {
  std::vector<Node> nodes;
  std::vector<size_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].size = nodes.size() - path.back();
  };
  std::string_view before;
  for (const int32_t id : sorted) {
    const std::string_view piece = Piece(id);
    climb_to(SharedBytes(before, piece));
    while (path.size() < piece.size()) {
      const auto depth = static_cast<uint32_t>(path.size());
      path.push_back(nodes.size());
      nodes.push_back({static_cast<uint8_t>(piece[depth]), static_cast<uint32_t>(size()), depth, 1});
    }
    nodes.back().token = id;
    before = piece;
  }
  climb_to(0);
  nodes.shrink_to_fit();
  return nodes;
}

size_t TokenTrie::bytes() const {
  return pieces_.size() + kinds_.size() + (starts_.size() + plain_masks_.size()) * sizeof(uint32_t) +
         (all_.size() + not_plain_.size()) * sizeof(Node);
}

std::string_view TokenTrie::Piece(int32_t id) const {
  if (id < 0 || id >= size()) return {};
  return {pieces_.data() + starts_[id], starts_[id + 1] - starts_[id]};
}

std::optional<int32_t> TokenTrie::Find(std::string_view piece) const {
  for (int32_t id = size() - 1; id >= 0 && !piece.empty(); --id) {
    if (Piece(id) == piece) return id;
  }
  return std::nullopt;
}

std::optional<int32_t> TokenTrie::LongestAtStartOf(std::string_view text) const {
  std::optional<int32_t> longest;
  size_t at = 0;
  size_t end = all_.size();
  for (const char byte : text) {
    while (at < end && all_[at].byte != static_cast<uint8_t>(byte)) at += all_[at].size;
    if (at >= end) break;
    if (const auto token = static_cast<int32_t>(all_[at].token); token != size()) longest = token;
    end = at + all_[at].size;
    ++at;
  }
  return longest;
}

void TokenTrie::WritePlain(uint32_t max_characters, std::span<uint32_t> mask) const {
  const bool every = max_characters >= longest_;
  const size_t row = every ? kShortMasks + 1 : std::min(max_characters, kShortMasks);
  std::copy_n(plain_masks_.data() + row * mask_words(), mask_words(), mask.begin());
  for (const auto& [length, id] : long_plain_) {
    if (every || length > max_characters) break;
    SetBit(mask, id);
  }
}

}  // namespace lodger::grammar
