// Moves one sequence's state out of an engine or into it, a slice between two steps, so that replies go on meanwhile.
//
// Replies have the first claim to memory. If they take the sequence's, the transfer gives false.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "runtime/engine.h"

namespace lodger {

class StateTransfer {
 public:
  static constexpr size_t kSliceBytes = size_t{8} << 20;  // or one block, if that is more

  // Serves for one sequence.
  explicit StateTransfer(Engine& engine, size_t slice_bytes = kSliceBytes)
      : engine_(engine), slice_bytes_(slice_bytes) {}
  StateTransfer(const StateTransfer&) = delete;
  StateTransfer& operator=(const StateTransfer&) = delete;
  ~StateTransfer();

  // Takes the longest start of one of the texts that a kept sequence can give, which may have no tokens.
  SequenceOutline Find(const Plan& plan, std::span<const std::vector<int32_t>> texts, AdapterUse adapter);
  // Then gives its bytes, in which nothing is left of any other sequence. `take` runs on the caller's thread.
  bool Read(const std::function<void(std::span<const std::byte>)>& take);

  // Makes room for a sequence. Throws kInvalidArgument for an outline that the plan's sequences cannot have.
  bool Make(const SequenceOutline& outline, AdapterUse adapter);
  // Then fills it and keeps it for later requests. `next` gives that many bytes, on the caller's thread.
  bool Write(const std::function<std::span<const std::byte>(size_t)>& next);

  uint64_t bytes() const;

 private:
  struct Part {
    HeldBlock held;
    size_t bytes;
  };
  struct Slice {
    std::span<const Part> parts;
    size_t bytes = 0;
  };
  using Visit = std::function<void(Executable&, const HeldBlock&, size_t offset, size_t size)>;

  void Hold(const Executable& executable, PrefixCache& cache, Sequence sequence);
  std::vector<Slice> Slices() const;
  bool VisitBetweenSteps(const Slice& slice, const Visit& visit);

  Engine& engine_;
  size_t slice_bytes_;
  std::optional<PrefixCache::Held> held_;  // only the engine's thread looks behind it
  std::vector<Part> parts_;
};

}  // namespace lodger
