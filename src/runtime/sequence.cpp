#include "runtime/sequence.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/checked.h"

namespace lodger {
namespace {

// A checkpoint holds its own page and the next, so that a window can also go back to the 64 lengths that follow it.
constexpr size_t kPagesFromCheckpoint = 2;

size_t PagesFor(size_t tokens) { return DivideUp(tokens, kPageTokens); }

}  // namespace

int32_t CommonPrefix(std::span<const int32_t> first, std::span<const int32_t> second) {
  const size_t size = std::min(first.size(), second.size());
  size_t same = 0;
  // Whole pages are compared many times faster than single tokens.
  while (same + kPageTokens <= size && std::memcmp(&first[same], &second[same], kPageTokens * sizeof(int32_t)) == 0) {
    same += kPageTokens;
  }
  while (same < size && first[same] == second[same]) ++same;
  return static_cast<int32_t>(same);
}

int64_t Sequence::MaxWindowPages(int32_t window, int32_t max_tokens) {
  const size_t behind = window - 1;
  const size_t for_a_run = PagesFor(behind + max_tokens - 1) + 1;
  return static_cast<int64_t>(for_a_run + kMaxCheckpoints * (PagesFor(behind) + kPagesFromCheckpoint));
}

Sequence& Sequence::operator=(Sequence&& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(is_long_, other.is_long_);
  std::swap(adapter_, other.adapter_);
  tokens_.swap(other.tokens_);
  pages_.swap(other.pages_);
  window_pages_.swap(other.window_pages_);
  std::swap(recurrent_, other.recurrent_);
  std::swap(unfinished_, other.unfinished_);
  checkpoints_.swap(other.checkpoints_);
  return *this;
}

Sequence::~Sequence() { RollBack(0); }

Sequence::Holding Sequence::Count() const noexcept {
  Holding holding;
  const auto count = [&](StateKind kind, int32_t block) {
    if (block == kNoBlock) return;
    holding.bytes += pool_->BytesOf(kind);
    if (pool_->CountOnce(kind, block)) holding.uncounted_bytes += pool_->BytesOf(kind);
  };
  for (const int32_t page : pages_) count(StateKind::kFull, page);
  for (const int32_t page : window_pages_) count(StateKind::kWindow, page);
  for (const Mark& mark : checkpoints_) {
    if (mark.recurrent != recurrent_) count(StateKind::kRecurrent, mark.recurrent);
  }
  count(StateKind::kRecurrent, recurrent_);
  return holding;
}

size_t Sequence::FirstWindowPage(int32_t position) const {
  return std::max(0, position - pool_->window() + 1) / kPageTokens;
}

int32_t Sequence::RecurrentAt(int32_t length) const {
  for (const Mark& mark : checkpoints_) {
    if (mark.position == length) return mark.recurrent;
  }
  return length == size() ? recurrent_ : kNoBlock;
}

int32_t Sequence::Resumable(int32_t limit) const {
  int32_t length = std::min(limit, size());
  if (is_recurrent()) {
    // Wherever there is a recurrent block, the window is there too.
    if (RecurrentAt(length) != kNoBlock) return length;
    const auto reached = [&](const Mark& mark) { return mark.position < length; };
    const auto last = std::find_if(checkpoints_.rbegin(), checkpoints_.rend(), reached);
    return last != checkpoints_.rend() ? last->position : 0;
  }
  if (!pool_->Keeps(StateKind::kWindow)) return length;
  for (size_t page = PagesFor(length); page > FirstWindowPage(length); --page) {
    if (window_pages_[page - 1] == kNoBlock) length = static_cast<int32_t>(page - 1) * kPageTokens;
  }
  return length;
}

Sequence Sequence::Fork(int32_t limit) const {
  const int32_t length = Resumable(limit);
  Sequence fork(*pool_, is_long_, adapter_);
  fork.tokens_.assign(tokens_.begin(), tokens_.begin() + length);
  const auto share = [&](StateKind kind, const std::vector<int32_t>& from, std::vector<int32_t>& to) {
    to.assign(from.data(), from.data() + std::min(from.size(), PagesFor(length)));
    for (const int32_t page : to) pool_->Share(kind, page);
  };
  share(StateKind::kFull, pages_, fork.pages_);
  share(StateKind::kWindow, window_pages_, fork.window_pages_);
  for (const Mark& mark : checkpoints_) {
    if (mark.position <= length) pool_->Share(StateKind::kRecurrent, fork.checkpoints_.emplace_back(mark).recurrent);
  }
  fork.recurrent_ = pool_->Share(StateKind::kRecurrent, RecurrentAt(length));
  return fork;
}

void Sequence::RollBack(int32_t limit) noexcept {
  const int32_t length = limit > 0 ? Resumable(limit) : 0;
  const int32_t resumed = pool_->Share(StateKind::kRecurrent, RecurrentAt(length));
  pool_->Release(StateKind::kRecurrent, std::exchange(recurrent_, resumed));
  pool_->Release(StateKind::kRecurrent, std::exchange(unfinished_, kNoBlock));
  for (; last_checkpoint() > length; checkpoints_.pop_back()) {
    pool_->Release(StateKind::kRecurrent, checkpoints_.back().recurrent);
  }
  KeepPages(StateKind::kFull, pages_, PagesFor(length));
  KeepPages(StateKind::kWindow, window_pages_, PagesFor(length));
  tokens_.resize(length);
}

void Sequence::Unshare() {
  MakeWritable(StateKind::kFull, pages_, 0);
  MakeWritable(StateKind::kWindow, window_pages_, 0);
}

void Sequence::Checkpoint(int32_t position, Landmark landmark) {
  if (!NeedsCheckpoints()) return;
  if (position < size() && Resumable(position) != position) {
    if (landmark == Landmark::kOpening) return;  // no other chat has what follows it
    position = size();
  }
  const auto not_before = [&](const Mark& mark) { return mark.position >= position; };
  auto mark = std::find_if(checkpoints_.begin(), checkpoints_.end(), not_before);
  if (mark == checkpoints_.end() || mark->position != position) {
    mark = checkpoints_.insert(mark, {position, RecurrentAt(position)});
    pool_->Share(StateKind::kRecurrent, mark->recurrent);
  }
  mark->landmark = std::max(mark->landmark, landmark);
  if (checkpoints_.size() > size_t{kMaxCheckpoints}) DropCheapestCheckpoint();
}

int32_t Sequence::PrepareToForkNear(int32_t position) {
  if (!NeedsCheckpoints()) return position;
  int32_t nearest = 0;
  for (const Mark& mark : checkpoints_) {
    if (mark.position <= position) nearest = mark.position;
  }
  if (position - nearest < kWorthACheckpoint) return nearest;
  Checkpoint(position);
  return position;
}

// Without a checkpoint, a text that parts from this one there is reread from the one before. That matters less the more
// it has to read anyway, so the checkpoints thin out with age.
void Sequence::DropCheapestCheckpoint() noexcept {
  const auto loss = [&](size_t i) {
    const int32_t position = checkpoints_[i].position;
    return 1.0 * (position - (i > 0 ? checkpoints_[i - 1].position : 0)) / (last_checkpoint() - position);
  };
  const auto must_stay = [&](size_t i) {
    if (checkpoints_[i].landmark != Landmark::kQuestion) return checkpoints_[i].landmark == Landmark::kOpening;
    return std::ranges::count(std::span(checkpoints_).subspan(i), Landmark::kQuestion, &Mark::landmark) == 1;
  };
  const size_t last_but_one = checkpoints_.size() - 2;
  size_t cheapest = last_but_one;
  for (size_t i = 0; i < last_but_one; ++i) {
    if (!must_stay(i) && (cheapest == last_but_one || loss(i) < loss(cheapest))) cheapest = i;
  }
  pool_->Release(StateKind::kRecurrent, checkpoints_[cheapest].recurrent);
  checkpoints_.erase(checkpoints_.begin() + static_cast<ptrdiff_t>(cheapest));
}

int32_t Sequence::LongestRun() const {
  for (const Mark& mark : checkpoints_) {
    if (is_recurrent() && mark.position > size()) return mark.position - size();
  }
  return INT32_MAX;
}

Run Sequence::Prepare(std::span<const int32_t> tokens, int32_t outputs) {
  const size_t end = tokens_.size() + tokens.size();
  tokens_.reserve(std::bit_ceil(end));
  Run run{.tokens = tokens, .position = size(), .outputs = outputs, .is_long = is_long_};
  run.adapter = adapter_.number;
  run.adapter_scale = adapter_.scale;
  run.pages = PreparePages(StateKind::kFull, pages_, end);
  run.window_pages = PreparePages(StateKind::kWindow, window_pages_, end);
  if (is_recurrent()) {
    // Beside the work on a prompt a second block costs little, and it saves what has been read if the run is stopped.
    const bool in_place = tokens.size() == 1 && size() > 0 && !pool_->IsShared(StateKind::kRecurrent, recurrent_);
    run.recurrent_from = recurrent_;
    unfinished_ = in_place ? std::exchange(recurrent_, kNoBlock) : pool_->Allocate(StateKind::kRecurrent);
    run.recurrent_to = unfinished_;
  }
  return run;
}

void Sequence::Commit(const Run& run) noexcept {
  tokens_.insert(tokens_.end(), run.tokens.begin(), run.tokens.end());
  pool_->Release(StateKind::kRecurrent, std::exchange(recurrent_, std::exchange(unfinished_, kNoBlock)));
  for (Mark& mark : checkpoints_) {
    if (mark.position == size()) mark.recurrent = pool_->Share(StateKind::kRecurrent, recurrent_);
  }
}

void Sequence::CommitFirst(const Run& run, int32_t count) noexcept {
  if (count == std::ssize(run.tokens)) return Commit(run);
  if (is_recurrent()) return RollBack(size());
  Commit(run);
  RollBack(run.position + count);
}

std::span<const int32_t> Sequence::PreparePages(StateKind kind, std::vector<int32_t>& pages, size_t end) {
  if (!pool_->Keeps(kind)) return {};
  const size_t count = PagesFor(end);
  if (kind == StateKind::kWindow && pages.size() < count) DropPassedWindowPages();
  pages.reserve(std::bit_ceil(count));
  MakeWritable(kind, pages, tokens_.size() / kPageTokens);
  while (pages.size() < count) pages.push_back(pool_->Allocate(kind));
  return {pages.data(), count};
}

void Sequence::DropPassedWindowPages() noexcept {
  for (size_t page = 0; page < FirstWindowPage(size()); ++page) {
    const auto holds = [&](const Mark& mark) {
      return page >= FirstWindowPage(mark.position) && page < mark.position / kPageTokens + kPagesFromCheckpoint;
    };
    if (window_pages_[page] == kNoBlock || std::any_of(checkpoints_.begin(), checkpoints_.end(), holds)) continue;
    pool_->Release(StateKind::kWindow, std::exchange(window_pages_[page], kNoBlock));
  }
}

void Sequence::MakeWritable(StateKind kind, std::vector<int32_t>& pages, size_t first) {
  for (size_t i = first; i < pages.size(); ++i) {
    if (!pool_->IsShared(kind, pages[i])) continue;
    const int32_t copy = pool_->AllocateCopy(kind, pages[i]);
    pool_->Release(kind, std::exchange(pages[i], copy));
  }
}

void Sequence::KeepPages(StateKind kind, std::vector<int32_t>& pages, size_t count) noexcept {
  for (; pages.size() > count; pages.pop_back()) pool_->Release(kind, pages.back());
}

}  // namespace lodger
