// Numbers an executable's blocks of state and counts their users.
#pragma once

#include <array>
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

  int32_t Allocate(StateKind kind);
  int32_t AllocateCopy(StateKind kind, int32_t block);
  // These two do nothing with kNoBlock. Share gives its argument.
  int32_t Share(StateKind kind, int32_t block) noexcept;
  void Release(StateKind kind, int32_t block) noexcept;
  bool IsShared(StateKind kind, int32_t block) const { return block != kNoBlock && Of(kind).users[block] > 1; }

  bool HasSpares() const;
  void FreeSpares() noexcept;

 private:
  struct Blocks {
    bool kept = false;
    std::vector<int32_t> users;
    std::vector<int32_t> spares;  // has room for every block
  };

  Blocks& Of(StateKind kind) { return blocks_[static_cast<size_t>(kind)]; }
  const Blocks& Of(StateKind kind) const { return blocks_[static_cast<size_t>(kind)]; }

  Executable& executable_;
  int32_t window_;
  std::array<Blocks, kStateKinds> blocks_;
};

}  // namespace lodger
