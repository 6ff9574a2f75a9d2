#include "chat/reply_vocabulary.h"

#include <algorithm>

#include "chat/call_format.h"

namespace lodger {

// A model may mean a call by any spelling of a marker that is not a control token, but it quotes reasoning's tags while
// it reasons. Added tokens come last, and so are found first.
MarkerTokens::MarkerTokens(const Tokenizer& tokenizer) {
  for (int32_t id = tokenizer.size() - 1; id >= 0; --id) {
    const std::string_view piece = tokenizer.Piece(id);
    if (!piece.starts_with('<') && !piece.starts_with('[')) continue;
    const auto add_if_it_is = [&](std::string_view marker) {
      if (piece == marker && !IdOf(marker)) entries_.push_back({marker, id});
    };
    for (const ReasoningFormat& format : kReasoningFormats) {
      add_if_it_is(format.open);
      add_if_it_is(format.close);
    }
    if (tokenizer.IsControl(id)) std::ranges::for_each(kCallMarkers, add_if_it_is);
  }
}

std::optional<int32_t> MarkerTokens::IdOf(std::string_view marker) const {
  const auto entry = std::ranges::find(entries_, marker, &Entry::marker);
  return entry != entries_.end() ? std::optional(entry->id) : std::nullopt;
}

std::string_view MarkerTokens::MarkerOf(int32_t id) const {
  const auto entry = std::ranges::find(entries_, id, &Entry::id);
  return entry != entries_.end() ? entry->marker : "";
}

std::string MarkerTokens::Flagged(std::string_view text) const {
  std::string flagged;
  Split(
      text, [&](std::string_view run) { flagged += run; }, [&](int32_t id) { flagged += Concat(kFlag, MarkerOf(id)); });
  return flagged;
}

ReplyVocabulary::ReplyVocabulary(const Tokenizer& tokenizer, std::vector<int32_t> end_tokens)
    : tokenizer_(tokenizer), markers_(tokenizer), reserved_(std::move(end_tokens)) {
  for (const ReasoningFormat& format : kReasoningFormats) {
    for (const std::string_view marker : {format.open, format.close}) {
      if (const std::optional<int32_t> id = markers_.IdOf(marker)) reserved_.push_back(*id);
    }
  }
  std::erase_if(reserved_, [&](int32_t id) { return id >= tokenizer.size(); });
}

std::shared_ptr<const grammar::TokenTrie> ReplyVocabulary::trie() const {
  const std::lock_guard lock(mutex_);
  if (!trie_) trie_ = std::make_shared<grammar::TokenTrie>(tokenizer_, reserved_);
  return trie_;
}

}  // namespace lodger
