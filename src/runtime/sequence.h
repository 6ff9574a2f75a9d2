// What the model remembers of a run of tokens. All that depends on the kind of state lies behind these calls.
//
// Blocks are taken as a sequence fills, and shared until one of the sharers writes. Full pages serve for any earlier
// length. Window pages go once the window has passed them, and a recurrent block serves for one length alone, so with
// either kind a sequence can be sure to go back only to a checkpoint.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "runtime/adapter_use.h"
#include "runtime/block_pool.h"

namespace lodger {

// Whether a text of this length turns by the plan's long frequencies.
inline bool IsLong(const Plan& plan, int64_t length) { return plan.long_after > 0 && length > plan.long_after; }

// How many tokens the two begin with in common.
int32_t CommonPrefix(std::span<const int32_t> first, std::span<const int32_t> second);

// What ends at a checkpoint.
enum class Landmark : uint8_t {
  kNone,
  kQuestion,  // templates rewrite all that follows the last one when the next is asked
  kOpening,   // the system prompt, which other chats share
};

// All of a sequence but its adapter and the contents of its blocks.
struct SequenceOutline {
  std::vector<int32_t> tokens;
  bool is_long = false;
  std::vector<int32_t> window_pages;                      // the indexes of those that it holds, rising
  std::vector<std::pair<int32_t, Landmark>> checkpoints;  // by position, from 1 to its length
};

struct HeldBlock {
  StateKind kind;
  int32_t block;
  int32_t positions = kPageTokens;  // of a page, how many are the sequence's own
};

class Sequence {
 public:
  static constexpr int32_t kMaxCheckpoints = 3;
  // Rereading fewer tokens than this is not worth a checkpoint's memory and its pass over the weights.
  static constexpr int32_t kWorthACheckpoint = 64;
  // One for each checkpoint, and the two of a run.
  static constexpr int32_t kMaxRecurrentBlocks = kMaxCheckpoints + 2;
  // However long the sequence, if no run has more than `max_tokens`.
  static int64_t MaxWindowPages(int32_t window, int32_t max_tokens);

  explicit Sequence(BlockPool& pool, bool is_long = false, AdapterUse adapter = {})
      : pool_(&pool), is_long_(is_long), adapter_(adapter) {}
  Sequence(Sequence&& other) noexcept : pool_(other.pool_) { *this = std::move(other); }
  Sequence& operator=(Sequence&& other) noexcept;
  ~Sequence();

  std::span<const int32_t> tokens() const { return tokens_; }
  int32_t size() const { return static_cast<int32_t>(tokens_.size()); }
  bool is_long() const { return is_long_; }
  AdapterUse adapter() const { return adapter_; }
  // Whether the same tokens give the two the same state.
  bool ComputesLike(const Sequence& other) const { return is_long_ == other.is_long_ && adapter_ == other.adapter_; }
  bool is_recurrent() const { return pool_->Keeps(StateKind::kRecurrent); }
  bool NeedsCheckpoints() const { return is_recurrent() || pool_->Keeps(StateKind::kWindow); }
  int32_t last_checkpoint() const { return checkpoints_.empty() ? 0 : checkpoints_.back().position; }

  struct Holding {
    uint64_t bytes = 0;
    uint64_t uncounted_bytes = 0;  // in blocks that the pool's present count had not met
  };
  Holding Count() const noexcept;

  // The greatest length, up to `limit`, that the sequence still has the state to go on from.
  int32_t Resumable(int32_t limit) const;
  // The first Resumable(limit) tokens and their checkpoints, as a sequence of their own on shared blocks.
  Sequence Fork(int32_t limit) const;
  // Forgets all but the first Resumable(limit) tokens and their checkpoints.
  void RollBack(int32_t limit) noexcept;
  // Copies whichever pages are shared.
  void Unshare();

  // Keeps the means to go back to `position`, which may lie ahead; if it is too late for that, to the present length.
  // Past kMaxCheckpoints one goes: never the last, the opening or the last question, and the last but one only if no
  // other can.
  void Checkpoint(int32_t position, Landmark landmark = Landmark::kNone);
  // A length at or a little below `position`, which lies ahead, that Fork will be able to give. It may be 0.
  int32_t PrepareToForkNear(int32_t position);
  // The most tokens that the next run may have: recurrent state can be kept only where a run ends.
  int32_t LongestRun() const;

  // Makes room for `tokens`, and gives the run that computes them. If it throws, the sequence is still whole.
  // Otherwise Commit must follow, or RollBack if the run was not executed to its end.
  Run Prepare(std::span<const int32_t> tokens, int32_t outputs);
  void Commit(const Run& run) noexcept;
  // As Commit, for only the first `count` tokens of a run of several. Recurrent state keeps all of them or none.
  void CommitFirst(const Run& run, int32_t count) noexcept;

  // For saving and restoring a fork, in sequence_outline.cpp.
  SequenceOutline Outline() const;
  // Its full pages, its window pages, and then its recurrent blocks, each kind by position.
  std::vector<HeldBlock> Blocks() const;
  // Makes an empty sequence one with this outline, whose Blocks the caller must then write. Throws kInvalidArgument if
  // no sequence of this pool can have it. After any failure, only destroy it or roll it back to 0.
  void Assume(const SequenceOutline& outline);

 private:
  struct Mark {
    int32_t position = 0;
    int32_t recurrent = kNoBlock;  // until the position is reached
    Landmark landmark = Landmark::kNone;
  };

  size_t FirstWindowPage(int32_t position) const;
  int32_t RecurrentAt(int32_t length) const;
  void DropCheapestCheckpoint() noexcept;
  void DropPassedWindowPages() noexcept;
  void MakeWritable(StateKind kind, std::vector<int32_t>& pages, size_t first);
  std::span<const int32_t> PreparePages(StateKind kind, std::vector<int32_t>& pages, size_t end);
  void KeepPages(StateKind kind, std::vector<int32_t>& pages, size_t count) noexcept;

  BlockPool* pool_;
  bool is_long_ = false;
  AdapterUse adapter_;
  std::vector<int32_t> tokens_;
  std::vector<int32_t> pages_;
  std::vector<int32_t> window_pages_;  // kNoBlock where one has gone
  // The state after tokens_. A run that updates it in place takes it away until Commit, so that nothing can find it
  // half written.
  int32_t recurrent_ = kNoBlock;
  int32_t unfinished_ = kNoBlock;  // what the prepared run writes
  std::vector<Mark> checkpoints_;  // by position
};

}  // namespace lodger
