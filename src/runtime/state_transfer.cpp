#include "runtime/state_transfer.h"

#include <algorithm>
#include <utility>

namespace lodger {

StateTransfer::~StateTransfer() {
  try {
    if (held_) engine_.WithCache([&](Executable&, BlockPool&, PrefixCache& cache) { cache.Drop(*held_); });
  } catch (...) {
    // The engine has stopped, and frees it.
  }
}

void StateTransfer::Hold(const Executable& executable, PrefixCache& cache, Sequence sequence) {
  for (const HeldBlock& block : sequence.Blocks()) parts_.push_back({block, executable.BlockBytes(block.kind)});
  held_ = cache.Hold(std::move(sequence));
}

uint64_t StateTransfer::bytes() const {
  uint64_t total = 0;
  for (const Part& part : parts_) total += part.bytes;
  return total;
}

std::vector<StateTransfer::Slice> StateTransfer::Slices() const {
  std::vector<Slice> slices;
  for (const Part& part : parts_) {
    if (slices.empty() || slices.back().bytes + part.bytes > slice_bytes_) slices.push_back({{&part, size_t{0}}});
    Slice& last = slices.back();
    last = {{last.parts.data(), last.parts.size() + 1}, last.bytes + part.bytes};
  }
  return slices;
}

bool StateTransfer::VisitBetweenSteps(const Slice& slice, const Visit& visit) {
  bool whole = false;
  engine_.WithCache([&](Executable& executable, BlockPool&, PrefixCache&) {
    whole = held_.value()->size() > 0;
    size_t offset = 0;
    for (const Part& part : slice.parts) {
      if (whole) visit(executable, part.held, std::exchange(offset, offset + part.bytes), part.bytes);
    }
  });
  return whole;
}

SequenceOutline StateTransfer::Find(const Plan& plan, std::span<const std::vector<int32_t>> texts, AdapterUse adapter) {
  SequenceOutline outline;
  engine_.WithCache([&](Executable& executable, BlockPool& pool, PrefixCache& cache) {
    Sequence longest(pool);
    for (const std::vector<int32_t>& text : texts) {
      Sequence found = cache.FindKept(text, IsLong(plan, std::ssize(text)), adapter);
      if (found.size() > longest.size()) longest = std::move(found);
    }
    outline = longest.Outline();
    Hold(executable, cache, std::move(longest));
  });
  return outline;
}

bool StateTransfer::Read(const std::function<void(std::span<const std::byte>)>& take) {
  std::vector<std::byte> buffer;
  const Visit read = [&](Executable& executable, const HeldBlock& held, size_t offset, size_t size) {
    const std::span<std::byte> block = std::span(buffer).subspan(offset, size);
    executable.ReadBlock(held.kind, held.block, block);
    if (held.positions < kPageTokens) executable.ErasePositions(held.kind, held.positions, block);
  };
  return std::ranges::all_of(Slices(), [&](const Slice& slice) {
    buffer.resize(slice.bytes);
    if (!VisitBetweenSteps(slice, read)) return false;
    take(buffer);
    return true;
  });
}

bool StateTransfer::Make(const SequenceOutline& outline, AdapterUse adapter) {
  engine_.WithCache([&](Executable& executable, BlockPool& pool, PrefixCache& cache) {
    do {
      try {
        Sequence sequence(pool, outline.is_long, adapter);
        sequence.Assume(outline);
        return Hold(executable, cache, std::move(sequence));
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kOutOfMemory) throw;
      }
    } while (cache.GiveWay());
  });
  return held_.has_value();
}

bool StateTransfer::Write(const std::function<std::span<const std::byte>(size_t)>& next) {
  std::span<const std::byte> given;
  const Visit write = [&](Executable& executable, const HeldBlock& held, size_t offset, size_t size) {
    executable.WriteBlock(held.kind, held.block, given.subspan(offset, size));
  };
  for (const Slice& slice : Slices()) {
    given = next(slice.bytes);
    if (!VisitBetweenSteps(slice, write)) return false;
  }
  bool whole = false;
  engine_.WithCache([&](Executable&, BlockPool&, PrefixCache& cache) {
    Sequence& sequence = *held_.value();
    whole = sequence.size() > 0;
    const int32_t prompt = sequence.last_checkpoint() > 0 ? sequence.last_checkpoint() : sequence.size();
    cache.Keep(std::move(sequence), prompt, 0);
    cache.Drop(*std::exchange(held_, std::nullopt));
  });
  return whole;
}

}  // namespace lodger
