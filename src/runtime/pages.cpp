#include "runtime/pages.h"

#include <algorithm>
#include <bit>

#include "base/checked.h"

namespace lodger {
namespace {

size_t PagesFor(size_t tokens) { return DivideUp(tokens, kPageTokens); }

}  // namespace

int32_t PagePool::Allocate() {
  const auto page = static_cast<int32_t>(std::find(users_.begin(), users_.end(), 0) - users_.begin());
  if (static_cast<size_t>(page) == users_.size()) users_.push_back(0);
  executable_.AllocateBlock(StateKind::kFull, page);
  users_[page] = 1;
  return page;
}

int32_t PagePool::AllocateCopy(int32_t page) {
  const int32_t copy = Allocate();
  try {
    executable_.CopyBlock(StateKind::kFull, page, copy);
  } catch (...) {
    Release(copy);
    throw;
  }
  return copy;
}

void PagePool::Release(int32_t page) noexcept {
  if (--users_[page] == 0) executable_.FreeBlock(StateKind::kFull, page);
}

Sequence& Sequence::operator=(Sequence&& other) noexcept {
  std::swap(pool_, other.pool_);
  tokens_.swap(other.tokens_);
  pages_.swap(other.pages_);
  return *this;
}

Sequence::~Sequence() { KeepPages(0); }

int32_t Sequence::ReusablePrefix(std::span<const int32_t> tokens) const {
  const auto ends = std::mismatch(tokens_.begin(), tokens_.end(), tokens.begin(), tokens.end());
  return static_cast<int32_t>(ends.first - tokens_.begin());
}

Sequence Sequence::Fork(int32_t length) const {
  Sequence fork(*pool_);
  fork.tokens_.assign(tokens_.begin(), tokens_.begin() + length);
  fork.pages_.assign(pages_.data(), pages_.data() + PagesFor(length));
  for (const int32_t page : fork.pages_) pool_->Share(page);
  return fork;
}

void Sequence::Unshare() { MakeWritable(0); }

void Sequence::ShrinkToFit() noexcept { KeepPages(PagesFor(tokens_.size())); }

Run Sequence::Prepare(std::span<const int32_t> tokens, int32_t outputs) {
  const size_t end = tokens_.size() + tokens.size();
  tokens_.reserve(std::bit_ceil(end));
  pages_.reserve(std::bit_ceil(PagesFor(end)));
  MakeWritable(tokens_.size() / kPageTokens);
  while (pages_.size() < PagesFor(end)) pages_.push_back(pool_->Allocate());
  return {tokens, size(), {pages_.data(), PagesFor(end)}, outputs};
}

void Sequence::MakeWritable(size_t first_page) {
  for (size_t i = first_page; i < pages_.size(); ++i) {
    if (!pool_->shared(pages_[i])) continue;
    const int32_t copy = pool_->AllocateCopy(pages_[i]);
    pool_->Release(std::exchange(pages_[i], copy));
  }
}

void Sequence::KeepPages(size_t count) noexcept {
  for (; pages_.size() > count; pages_.pop_back()) pool_->Release(pages_.back());
}

}  // namespace lodger
