#include "runtime/block_pool.h"

#include <algorithm>
#include <bit>

namespace lodger {

BlockPool::BlockPool(const Plan& plan, Executable& executable) : executable_(executable), window_(plan.window()) {
  for (size_t kind = 0; kind < kStateKinds; ++kind) blocks_[kind].kept = plan.Keeps(static_cast<StateKind>(kind));
}

int32_t BlockPool::Allocate(StateKind kind) {
  auto& [kept, users, spares] = Of(kind);
  if (spares.empty()) {
    const auto unused = static_cast<int32_t>(std::find(users.begin(), users.end(), 0) - users.begin());
    spares.reserve(std::bit_ceil(users.size() + 1));
    if (static_cast<size_t>(unused) == users.size()) users.push_back(0);
    executable_.AllocateBlock(kind, unused);
    spares.push_back(unused);
  }
  const int32_t block = spares.back();
  spares.pop_back();
  users[block] = 1;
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
  if (block != kNoBlock) ++Of(kind).users[block];
  return block;
}

void BlockPool::Release(StateKind kind, int32_t block) noexcept {
  if (block != kNoBlock && --Of(kind).users[block] == 0) Of(kind).spares.push_back(block);
}

bool BlockPool::HasSpares() const {
  return std::any_of(blocks_.begin(), blocks_.end(), [](const Blocks& blocks) { return !blocks.spares.empty(); });
}

void BlockPool::FreeSpares() noexcept {
  for (size_t kind = 0; kind < kStateKinds; ++kind) {
    for (const int32_t block : blocks_[kind].spares) executable_.FreeBlock(static_cast<StateKind>(kind), block);
    blocks_[kind].spares.clear();
  }
}

}  // namespace lodger
