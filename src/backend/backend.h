// What the runtime sees of a device.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "backend/candidate.h"
#include "base/json.h"
#include "base/progress.h"
#include "plan/adapter.h"
#include "plan/plan.h"

namespace lodger {

inline constexpr int32_t kNoBlock = -1;
inline constexpr int32_t kNoAdapter = -1;
inline constexpr int32_t kMaxBest = 64;

// Consecutive tokens of one sequence. A batch has at most one run of each sequence. Blocks of a kind that the plan does
// not keep are not looked at.
struct Run {
  std::span<const int32_t> tokens;  // each below the plan's vocabulary
  int32_t position = 0;             // of the first token; the state of all earlier positions is in the blocks below
  std::span<const int32_t> pages;   // page i holds positions from i * kPageTokens; they cover the run's last token
  int32_t outputs = 0;              // how many of the run's last tokens want an output
  // Numbered like `pages`. Those that end before the first token's window begins may be kNoBlock.
  std::span<const int32_t> window_pages;
  // The recurrent state before the run, which is kNoBlock at position 0, and where to leave the state after it. If the
  // two differ, the first stays as it is.
  int32_t recurrent_from = kNoBlock;
  int32_t recurrent_to = kNoBlock;
  bool is_long = false;                // see RopeSpec; the same for all runs of a sequence
  bool outputs_first = false;          // it is the run's first tokens that want an output
  int32_t second_segment = INT32_MAX;  // the position from which tokens are in segment 1, not 0
  int32_t adapter = kNoAdapter;
  float adapter_scale = 1;  // multiplies each LowRank::scale
};

struct ExecuteOptions {
  const std::atomic<bool>* stop = nullptr;  // looked at between steps
  std::span<double> step_seconds;           // if not empty, each step of the plan adds its time here
  // Up to kMaxBest: the caller expects to need only this many of each output's highest values. See Executable::Best.
  int32_t best = 0;
  const float* handover = nullptr;  // for a plan with imports: the Arena of the one that has just run the same runs
};

// Totals since an executable was made, for a device that is not the host.
struct DeviceCounts {
  uint64_t submissions = 0;
  uint64_t dispatches = 0;
  uint64_t allocations = 0;  // of buffers, and of recorded work
  uint64_t bytes_read_back = 0;
};

// A plan with its weights on a device. One thread at a time may call it; that thread joins in the work.
class Executable {
 public:
  virtual ~Executable() = default;

  // The runtime numbers the blocks of each kind, densely from 0; the back end owns their memory. Allocating may throw
  // kOutOfMemory. A block may be used again for other positions without being cleared.
  virtual void AllocateBlock(StateKind kind, int32_t block) = 0;
  virtual void FreeBlock(StateKind kind, int32_t block) noexcept = 0;
  virtual void CopyBlock(StateKind kind, int32_t from, int32_t to) = 0;
  // Takes the memory of blocks 0 to count - 1 now, on a device where taking it later would be slow or might fail.
  virtual void ReserveBlocks(StateKind /*kind*/, int32_t /*count*/) {}

  // A block's bytes, in the back end's own layout. They suit only an executable of the same plan and StateLayout. The
  // bytes of positions that were never written may be anything, such as another sequence's state.
  virtual std::string StateLayout() const = 0;
  virtual size_t BlockBytes(StateKind kind) const = 0;
  virtual void ReadBlock(StateKind kind, int32_t block, std::span<std::byte> bytes) = 0;
  virtual void WriteBlock(StateKind kind, int32_t block, std::span<const std::byte> bytes) = 0;
  // In the bytes of a page, as ReadBlock gave them, zeroes all that belongs to its positions from `first` on. State is
  // saved only from a back end that can.
  virtual void ErasePositions(StateKind /*kind*/, int32_t /*first*/, std::span<std::byte> /*bytes*/) const {
    Fail(ErrorCode::kUnsupported, "This device cannot save its state.");
  }

  // The runtime numbers adapters too. One must outlive its place here. Its entries for weights that are not in the
  // plan are not looked at.
  virtual void LoadAdapter(int32_t number, const Adapter& adapter) = 0;
  virtual void UnloadAdapter(int32_t number) noexcept = 0;

  // Runs one batch, within the plan's max_tokens, max_outputs and context. Runs may share blocks that none of them
  // writes. False if it was stopped, which leaves the runs' own positions and their `recurrent_to` undefined, and all
  // else intact.
  virtual bool Execute(std::span<const Run> runs, const ExecuteOptions& options) = 0;

  // Outputs are numbered through the runs in order. Valid until the next Execute. After an Execute that asked for only
  // the best, this has to fetch them, which is slow and may throw.
  virtual std::span<const float> Output(int32_t index) const = 0;
  // At least the `best` highest values of an output, and all that equal the last of them, in the order of RanksBefore.
  // Empty where Output has to be used: on a back end that gains nothing by this, or for an output with a value that is
  // not finite or with very many ties.
  virtual std::span<const Candidate> Best(int32_t /*index*/) const { return {}; }

  // The plan's buffers, if they are in the process's own memory.
  virtual const float* Arena() const { return nullptr; }
  virtual std::optional<DeviceCounts> Counts() const { return std::nullopt; }

  // Gives back memory that the next Execute can take again. Blocks stay, and outputs do not.
  virtual void Trim() noexcept {}

  // Facts about this load, as an object; for the CPU, what became of the cache of packed weights.
  virtual Json Describe() const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // {"device": "cpu", ...}, with whatever else tells how it will run, such as "threads" and "instruction_set".
  virtual Json Describe() const = 0;
  virtual bool Accepts(const Step& step) const = 0;
  // The plan, and the tensors that it points to, must outlive the result. The back end need not.
  virtual std::unique_ptr<Executable> Compile(const Plan& plan, Progress& progress) const = 0;
};

}  // namespace lodger
