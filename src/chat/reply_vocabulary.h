// What shaping and reading replies needs to know of a model's vocabulary.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/token_trie.h"
#include "text/tokenizer/tokenizer.h"

namespace lodger {

// The markers of reasoning and calls that are tokens of their own, so that their spelling in other tokens is text.
// Readers see such a token as kFlag and its spelling, among valid UTF-8.
class MarkerTokens {
 public:
  static constexpr char kFlag = '\xff';

  MarkerTokens() = default;
  explicit MarkerTokens(const Tokenizer& tokenizer);

  std::optional<int32_t> IdOf(std::string_view marker) const;
  std::string_view MarkerOf(int32_t id) const;  // empty for any other token
  // Part of a format, as a reader sees it.
  std::string Flagged(std::string_view text) const;
  // Calls text(run) and token(id) for the pieces of part of a format, in order.
  template <class OnText, class OnToken>
  void Split(std::string_view part, OnText text, OnToken token) const {
    size_t start = 0;
    for (size_t at = 0; at < part.size(); ++at) {
      for (const Entry& entry : entries_) {
        if (at < start || !part.substr(at).starts_with(entry.marker)) continue;
        text(part.substr(start, at - start));
        token(entry.id);
        start = at + entry.marker.size();
      }
    }
    text(part.substr(start));
  }

 private:
  struct Entry {
    std::string_view marker;
    int32_t id;
  };

  std::vector<Entry> entries_;
};

// Threads may share one.
class ReplyVocabulary {
 public:
  // `tokenizer` must outlive this.
  ReplyVocabulary(const Tokenizer& tokenizer, std::vector<int32_t> end_tokens);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const MarkerTokens& markers() const { return markers_; }
  // Made by the first call. Neither end tokens nor those of reasoning are text in it.
  std::shared_ptr<const grammar::TokenTrie> trie() const;

 private:
  const Tokenizer& tokenizer_;
  MarkerTokens markers_;
  std::vector<int32_t> reserved_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const grammar::TokenTrie> trie_;
};

}  // namespace lodger
