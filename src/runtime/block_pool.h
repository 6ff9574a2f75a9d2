// Numbers an executable's blocks of state and counts their users.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "backend/backend.h"

namespace lodger {

// A block that loses its last user becomes a spare, and is the next one given out, so that a sliding window or a stream
// of short texts takes no new memory. The pool therefore holds what its users held at their peak, until FreeSpares.
class BlockPool {
 public:
  BlockPool(const Plan& plan, Executable& executable);
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool() { FreeSpares(); }

  bool Keeps(StateKind kind) const { return Of(kind).kept; }
  int32_t window() const { return window_; }

  // Of all blocks, spares too. Any thread may ask.
  uint64_t held_bytes() const { return held_bytes_; }
  uint64_t used_bytes() const;
  uint64_t BytesOf(StateKind kind) const { return Of(kind).bytes; }
  // No new block takes held_bytes past the limit. There is none at first.
  void SetLimit(uint64_t bytes) noexcept;

  // These two throw kOutOfMemory at the limit, and if the back end refuses.
  int32_t Allocate(StateKind kind);
  int32_t AllocateCopy(StateKind kind, int32_t block);
  // These two do nothing with kNoBlock. Share gives its argument.
  int32_t Share(StateKind kind, int32_t block) noexcept;
  void Release(StateKind kind, int32_t block) noexcept;
  bool IsShared(StateKind kind, int32_t block) const { return block != kNoBlock && Of(kind).usage[block].users > 1; }

  // For adding up what several sequences hold: true once for each block, until the next BeginCount.
  bool CountOnce(StateKind kind, int32_t block) noexcept;
  void BeginCount() noexcept { ++count_; }

  bool HasSpares() const;
  void FreeSpares() noexcept { FreeSparesDownTo(0); }

 private:
  struct Usage {
    int32_t users = 0;
    uint64_t last_count = 0;
  };
  struct Blocks {
    bool kept = false;
    uint64_t bytes = 0;  // of one
    std::vector<Usage> usage;
    std::vector<int32_t> spares;  // has room for every block
  };

  void AddSpare(StateKind kind);
  void FreeSparesDownTo(uint64_t bytes) noexcept;
  Blocks& Of(StateKind kind) { return blocks_[static_cast<size_t>(kind)]; }
  const Blocks& Of(StateKind kind) const { return blocks_[static_cast<size_t>(kind)]; }

  Executable& executable_;
  int32_t window_;
  std::array<Blocks, kStateKinds> blocks_;
  uint64_t limit_bytes_ = UINT64_MAX;
  std::atomic<uint64_t> held_bytes_{0};
  uint64_t count_ = 0;
};

}  // namespace lodger
