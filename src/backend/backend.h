// What the runtime sees of a device.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/json.h"
#include "base/progress.h"
#include "plan/plan.h"

namespace lodger {

// Consecutive tokens of one sequence. A batch has at most one run of each sequence.
struct Run {
  std::span<const int32_t> tokens;  // each below the plan's vocabulary
  int32_t position = 0;             // of the first token; all earlier positions are already in the pages
  std::span<const int32_t> pages;   // page i holds positions from i * kPageTokens; they cover the run's last token
  int32_t outputs = 0;              // how many of the run's last tokens want logits
};

struct ExecuteOptions {
  const std::atomic<bool>* stop = nullptr;  // looked at between steps
  std::span<double> step_seconds;           // if not empty, each step of the plan adds its time here
};

// A plan with its weights on a device. One thread at a time may call it; that thread joins in the work.
class Executable {
 public:
  virtual ~Executable() = default;

  // A page holds kPageTokens positions of every state that the plan declares. The runtime numbers pages, densely from
  // 0; the back end owns their memory. Allocating may throw kOutOfMemory.
  virtual void AllocatePage(int32_t page) = 0;
  virtual void FreePage(int32_t page) noexcept = 0;
  virtual void CopyPage(int32_t from, int32_t to) = 0;

  // Runs one batch, within the plan's max_tokens, max_outputs and context. Runs may share pages that none of them
  // writes. False if it was stopped, which leaves the runs' own positions undefined and all others intact.
  virtual bool Execute(std::span<const Run> runs, const ExecuteOptions& options) = 0;

  // Outputs are numbered through the runs in order. Valid until the next Execute.
  virtual std::span<const float> Logits(int32_t output) const = 0;

  // Gives back memory that the next Execute can take again. Pages stay, and logits do not.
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
