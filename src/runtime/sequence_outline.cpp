// The calls of Sequence that take one apart for saving, and put one together again.

#include <algorithm>

#include "base/checked.h"
#include "runtime/sequence.h"

namespace lodger {

SequenceOutline Sequence::Outline() const {
  SequenceOutline outline{tokens_, is_long_};
  for (int32_t page = 0; page < std::ssize(window_pages_); ++page) {
    if (window_pages_[page] != kNoBlock) outline.window_pages.push_back(page);
  }
  for (const Mark& mark : checkpoints_) {
    if (mark.position == 0 || (is_recurrent() && mark.recurrent == kNoBlock)) continue;
    outline.checkpoints.emplace_back(mark.position, mark.landmark);
  }
  return outline;
}

std::vector<HeldBlock> Sequence::Blocks() const {
  std::vector<HeldBlock> blocks;
  const auto add = [&](StateKind kind, int32_t block, int32_t positions) {
    if (block != kNoBlock) blocks.push_back({kind, block, std::min(positions, kPageTokens)});
  };
  for (const StateKind kind : {StateKind::kFull, StateKind::kWindow}) {
    const std::vector<int32_t>& pages = kind == StateKind::kFull ? pages_ : window_pages_;
    for (int32_t page = 0; page < std::ssize(pages); ++page) add(kind, pages[page], size() - page * kPageTokens);
  }
  for (const Mark& mark : checkpoints_) {
    if (mark.position < size()) add(StateKind::kRecurrent, mark.recurrent, kPageTokens);
  }
  add(StateKind::kRecurrent, recurrent_, kPageTokens);
  return blocks;
}

void Sequence::Assume(const SequenceOutline& outline) {
  const auto require = [](bool holds) {
    if (!holds) Fail(ErrorCode::kInvalidArgument, "The pages and checkpoints are not those of a sequence.");
  };
  require(!outline.tokens.empty() && outline.checkpoints.size() <= size_t{kMaxCheckpoints});
  tokens_ = outline.tokens;
  is_long_ = outline.is_long;
  const int32_t pages = DivideUp(size(), kPageTokens);
  if (pool_->Keeps(StateKind::kFull)) pages_.assign(pages, kNoBlock);
  for (int32_t& page : pages_) page = pool_->Allocate(StateKind::kFull);

  if (pool_->Keeps(StateKind::kWindow)) window_pages_.assign(pages, kNoBlock);
  int32_t previous = -1;
  for (const int32_t page : outline.window_pages) {
    require(page > std::exchange(previous, page) && page < std::ssize(window_pages_));
    window_pages_[page] = pool_->Allocate(StateKind::kWindow);
  }
  const auto has_window = [&](int32_t length) {
    const auto end = window_pages_.begin() + std::min<ptrdiff_t>(DivideUp(length, kPageTokens), window_pages_.size());
    return window_pages_.empty() ||
           std::find(window_pages_.begin() + static_cast<ptrdiff_t>(FirstWindowPage(length)), end, kNoBlock) == end;
  };
  require(has_window(size()));

  if (is_recurrent()) recurrent_ = pool_->Allocate(StateKind::kRecurrent);
  for (const auto& [position, landmark] : outline.checkpoints) {
    require(position > last_checkpoint() && position <= size() && (!is_recurrent() || has_window(position)));
    Mark& mark = checkpoints_.emplace_back(Mark{.position = position, .landmark = landmark});
    if (!is_recurrent()) continue;
    mark.recurrent =
        position == size() ? pool_->Share(StateKind::kRecurrent, recurrent_) : pool_->Allocate(StateKind::kRecurrent);
  }
}

}  // namespace lodger
