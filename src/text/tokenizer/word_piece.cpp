#include "text/tokenizer/word_piece.h"

#include <algorithm>

#include "base/error.h"

namespace lodger::tokenizer {
namespace {

bool StartsCharacter(char byte) { return (static_cast<uint8_t>(byte) & 0xc0) != 0x80; }

}  // namespace

WordPiece::WordPiece(Vocabulary vocabulary, WordPieceOptions options)
    : vocabulary_(std::move(vocabulary)), options_(std::move(options)) {
  if (options_.unknown == kNoToken) {
    Fail(ErrorCode::kBadModel,
         "The WordPiece vocabulary lacks its token for unknown words, such as [UNK]. Download the model again.");
  }
  for (int32_t id = 0; id < vocabulary_.size(); ++id) longest_ = std::max(longest_, vocabulary_.spelling(id).size());
}

int32_t WordPiece::Encoder::TakeLongest(std::string_view prefix, std::string_view& rest) {
  if (prefix.size() >= model_.longest_) return kNoToken;
  const Vocabulary& vocabulary = model_.vocabulary_;
  candidate_.clear();
  candidate_.append(prefix).append(rest.substr(0, model_.longest_ - prefix.size()));
  for (size_t size = candidate_.size() - prefix.size(); size > 0; --size) {
    if (size < rest.size() && !StartsCharacter(rest[size])) continue;
    const int32_t id = vocabulary.Find(std::string_view(candidate_).substr(0, prefix.size() + size));
    if (id == kNoToken || vocabulary.is_control(id) || vocabulary.kind(id) == TokenKind::kUnused) continue;
    rest.remove_prefix(size);
    return id;
  }
  return kNoToken;
}

void WordPiece::Encoder::Encode(std::string_view word, std::vector<int32_t>& ids) {
  const WordPieceOptions& options = model_.options_;
  const size_t first = ids.size();
  bool known =
      static_cast<size_t>(std::count_if(word.begin(), word.end(), StartsCharacter)) <= options.max_word_characters;
  for (std::string_view prefix; known && !word.empty(); prefix = options.prefix) {
    ids.push_back(TakeLongest(prefix, word));
    known = ids.back() != kNoToken;
  }
  if (known) return;
  ids.resize(first);
  ids.push_back(options.unknown);
}

}  // namespace lodger::tokenizer
