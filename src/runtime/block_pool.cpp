#include "runtime/block_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lodger {

BlockPool::BlockPool(const Plan& plan, Executable& executable) : executable_(executable), window_(plan.window()) {
  for (size_t kind = 0; kind < kStateKinds; ++kind) blocks_[kind].kept = plan.Keeps(static_cast<StateKind>(kind));
  const MemoryNeeds needs = MemoryNeedsOf(plan);
  Of(StateKind::kFull).bytes = needs.state_bytes_per_token * kPageTokens;
  Of(StateKind::kWindow).bytes = needs.window_bytes_per_token * kPageTokens;
  Of(StateKind::kRecurrent).bytes = needs.recurrent_bytes;
}

uint64_t BlockPool::used_bytes() const {
  uint64_t bytes = held_bytes_;
  for (const Blocks& blocks : blocks_) bytes -= blocks.spares.size() * blocks.bytes;
  return bytes;
}

void BlockPool::SetLimit(uint64_t bytes) noexcept {
  limit_bytes_ = bytes;
  FreeSparesDownTo(bytes);
}

void BlockPool::AddSpare(StateKind kind) {
  auto& [kept, bytes, usage, spares] = Of(kind);
  if (used_bytes() + bytes > limit_bytes_) {
    Fail(ErrorCode::kOutOfMemory, "The state needs more than the ", Grouped(limit_bytes_),
         " bytes of \"state_memory\". Raise it, or use fewer tokens.");
  }
  FreeSparesDownTo(limit_bytes_ - bytes);
  const auto unused = static_cast<int32_t>(std::ranges::find(usage, 0, &Usage::users) - usage.begin());
  spares.reserve(std::bit_ceil(usage.size() + 1));
  if (static_cast<size_t>(unused) == usage.size()) usage.emplace_back();
  try {
    executable_.AllocateBlock(kind, unused);
  } catch (...) {
    if (!HasSpares()) throw;
    FreeSpares();  // they are of other kinds
    executable_.AllocateBlock(kind, unused);
  }
  spares.push_back(unused);
  held_bytes_ += bytes;
}

int32_t BlockPool::Allocate(StateKind kind) {
  Blocks& blocks = Of(kind);
  if (blocks.spares.empty()) AddSpare(kind);
  const int32_t block = blocks.spares.back();
  blocks.spares.pop_back();
  blocks.usage[block].users = 1;
  return block;
}

int32_t BlockPool::AllocateCopy(StateKind kind, int32_t block) {
  const int32_t copy = Allocate(kind);
  try {
    executable_.CopyBlock(kind, block, copy);
  } catch (...) {
    Release(kind, copy);
    throw;
  }
  return copy;
}

int32_t BlockPool::Share(StateKind kind, int32_t block) noexcept {
  if (block != kNoBlock) ++Of(kind).usage[block].users;
  return block;
}

void BlockPool::Release(StateKind kind, int32_t block) noexcept {
  if (block != kNoBlock && --Of(kind).usage[block].users == 0) Of(kind).spares.push_back(block);
}

bool BlockPool::CountOnce(StateKind kind, int32_t block) noexcept {
  return std::exchange(Of(kind).usage[block].last_count, count_) != count_;
}

bool BlockPool::HasSpares() const {
  return std::any_of(blocks_.begin(), blocks_.end(), [](const Blocks& blocks) { return !blocks.spares.empty(); });
}

void BlockPool::FreeSparesDownTo(uint64_t bytes) noexcept {
  for (size_t kind = 0; kind < kStateKinds; ++kind) {
    for (Blocks& blocks = blocks_[kind]; held_bytes_ > bytes && !blocks.spares.empty(); blocks.spares.pop_back()) {
      executable_.FreeBlock(static_cast<StateKind>(kind), blocks.spares.back());
      held_bytes_ -= blocks.bytes;
    }
  }
}

}  // namespace lodger
