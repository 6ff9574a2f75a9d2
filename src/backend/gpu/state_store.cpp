#include "backend/gpu/state_store.h"

#include <algorithm>

#include "backend/erase.h"

namespace lodger::gpu {
namespace {

size_t LargestPartBytes(std::span<const StatePart> parts, StateKind kind) {
  size_t words = 0;
  for (const StatePart& part : parts) words = std::max(words, part.kind == kind ? part.block_words : 0);
  return words * kWordBytes;
}

// See kernels/state.h.
void EraseHead(const StateShape& shape, int32_t first, std::span<std::byte> keys, std::span<std::byte> values) {
  if (shape.format == kFormatF16) {
    EraseInRows(keys, 16, first);
    return EraseInRows(values, values.size() / kPageTokens, first);
  }
  const size_t code_bytes = size_t{shape.head_size} * kPageTokens;
  EraseInRows(keys.first(code_bytes), 8, first);
  EraseInRows(keys.subspan(code_bytes), sizeof(float), first);
  EraseInRows(values.first(code_bytes), shape.head_size, first);
  EraseInRows(values.subspan(code_bytes), shape.head_size / 32 * sizeof(float), first);
}

}  // namespace

size_t BlockBytesOf(std::span<const StatePart> parts, StateKind kind) {
  size_t words = 0;
  for (const StatePart& part : parts) words += part.kind == kind ? part.block_words : 0;
  return words * kWordBytes;
}

int32_t MaxBlocksOf(std::span<const StatePart> parts, StateKind kind, const DeviceInfo& info) {
  const size_t largest = LargestPartBytes(parts, kind);
  return largest == 0 ? INT32_MAX : static_cast<int32_t>(BufferLimitOf(info) / largest);
}

void StateStore::Reserve(StateKind kind, int32_t count) {
  if (count > MaxBlocksOf(parts_, kind, tenancy_.info())) RequireRoom(kind, count);
  for (size_t i = 0; i < parts_.size(); ++i) {
    const size_t bytes = count * parts_[i].block_words * kWordBytes;
    if (parts_[i].kind != kind || buffers_[i].size() >= bytes) continue;
    Allocation larger = tenancy_.Allocate(bytes, Memory::kDevice);
    if (buffers_[i].size() > 0) {
      const Command copy = Copy{buffers_[i].buffer(), 0, larger.buffer(), 0, buffers_[i].size()};
      tenancy_.RunOnce({&copy, 1});
    }
    buffers_[i] = std::move(larger);
  }
  capacities_[static_cast<size_t>(kind)] = std::max(capacity(kind), count);
}

// While a part is copied, it exists twice.
int32_t StateStore::BlocksThatFit(StateKind kind) {
  const size_t block_bytes = BlockBytesOf(parts_, kind);
  if (block_bytes == 0) return INT32_MAX;
  const uint64_t room = tenancy_.Room();
  const uint64_t more =
      (room - std::min<uint64_t>(room, capacity(kind) * LargestPartBytes(parts_, kind))) / block_bytes;
  return static_cast<int32_t>(std::min<uint64_t>(capacity(kind) + more, MaxBlocksOf(parts_, kind, tenancy_.info())));
}

void StateStore::RequireRoom(StateKind kind, int32_t count) {
  if (count <= BlocksThatFit(kind)) return;
  Fail(ErrorCode::kOutOfMemory, tenancy_.info().name, " has no room for ", Grouped(count * BlockBytesOf(parts_, kind)),
       " bytes of state. Use a shorter context or fewer streams.");
}

void StateStore::Grow(StateKind kind, int32_t count) {
  const int32_t spare = std::min(capacity(kind), (BlocksThatFit(kind) - count) / 2);
  Reserve(kind, count + std::max(spare, 0));
}

template <class MakeCopy>
void StateStore::CopyParts(StateKind kind, MakeCopy copy) {
  std::vector<Command> copies;
  size_t host_offset = 0;
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (parts_[i].kind != kind) continue;
    const size_t bytes = parts_[i].block_words * kWordBytes;
    copies.emplace_back(copy(buffers_[i].buffer(), bytes, host_offset));
    host_offset += bytes;
  }
  tenancy_.RunOnce(copies);
}

const Allocation& StateStore::Staging(Allocation& staging, size_t bytes, Memory memory) {
  if (staging.size() < bytes) staging = tenancy_.Allocate(bytes, memory);
  return staging;
}

void StateStore::CopyBlock(StateKind kind, int32_t from, int32_t to) {
  CopyParts(kind,
            [&](const Buffer* part, size_t size, size_t) { return Copy{part, from * size, part, to * size, size}; });
}

void StateStore::Read(StateKind kind, int32_t block, std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  const Buffer* host = Staging(incoming_, bytes.size(), Memory::kReadBack).buffer();
  CopyParts(kind, [&](const Buffer* part, size_t size, size_t at) { return Copy{part, block * size, host, at, size}; });
  std::copy_n(host->host(), bytes.size(), bytes.begin());
}

void StateStore::Write(StateKind kind, int32_t block, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  const Buffer* host = Staging(outgoing_, bytes.size(), Memory::kUpload).buffer();
  std::ranges::copy(bytes, host->host());
  CopyParts(kind, [&](const Buffer* part, size_t size, size_t at) { return Copy{host, at, part, block * size, size}; });
}

void StateStore::ErasePositions(StateKind kind, int32_t first, std::span<std::byte> bytes) const {
  for (const StatePart& part : parts_) {
    for (uint head = 0; part.kind == kind && head < part.shape.heads; ++head) {
      const size_t size = PageHeadWords(part.shape.format, part.shape.head_size) * kWordBytes;
      EraseHead(part.shape, first, bytes.first(size), bytes.subspan(size, size));
      bytes = bytes.subspan(2 * size);
    }
  }
}

}  // namespace lodger::gpu
