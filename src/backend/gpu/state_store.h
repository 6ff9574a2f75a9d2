// The blocks of state on a device. Each layer's part of them is one buffer, which grows and never shrinks.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "backend/gpu/layout.h"

namespace lodger::gpu {

size_t BlockBytesOf(std::span<const StatePart> parts, StateKind kind);
int32_t MaxBlocksOf(std::span<const StatePart> parts, StateKind kind, const DeviceInfo& info);

class StateStore {
 public:
  StateStore(Tenancy& tenancy, std::span<const StatePart> parts)
      : tenancy_(tenancy), parts_(parts), buffers_(parts.size()) {}

  std::span<const Allocation> buffers() const { return buffers_; }
  int32_t capacity(StateKind kind) const { return capacities_[static_cast<size_t>(kind)]; }

  // These two replace buffers, so no recording may use them any more. Grow takes room for later blocks too, if there
  // is plenty, since each growth copies everything.
  void Reserve(StateKind kind, int32_t count);
  void Grow(StateKind kind, int32_t count);
  // Throws kOutOfMemory, having changed nothing, if so many clearly do not fit.
  void RequireRoom(StateKind kind, int32_t count);

  // On the host, a block is its parts in order.
  void CopyBlock(StateKind kind, int32_t from, int32_t to);
  void Read(StateKind kind, int32_t block, std::span<std::byte> bytes);
  void Write(StateKind kind, int32_t block, std::span<const std::byte> bytes);
  void ErasePositions(StateKind kind, int32_t first, std::span<std::byte> bytes) const;

 private:
  // Runs copy(buffer, the bytes of a block in it, the offset of those on the host) for each part of this kind.
  template <class MakeCopy>
  void CopyParts(StateKind kind, MakeCopy copy);
  int32_t BlocksThatFit(StateKind kind);
  const Allocation& Staging(Allocation& staging, size_t bytes, Memory memory);

  Tenancy& tenancy_;
  std::span<const StatePart> parts_;
  std::vector<Allocation> buffers_;
  std::array<int32_t, kStateKinds> capacities_ = {};
  Allocation incoming_;
  Allocation outgoing_;
};

}  // namespace lodger::gpu
