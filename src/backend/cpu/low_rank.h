// Adds adapters' low-rank products to the totals of linear steps.
//
// A token's addend is up (scale * (down x)), by the float kernels, and it joins the weight's total in one FMA with the
// run's own scale. Tokens are gathered by adapter, so each adapter's matrices are read once for a batch.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "backend/batch.h"
#include "backend/cpu/pack.h"
#include "backend/cpu/rows.h"
#include "backend/cpu/streaming.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace lodger::cpu {

class LowRankRunner {
 public:
  LowRankRunner(const KernelSet& kernels, ThreadPool& pool, const Plan& plan, Streaming streaming)
      : kernels_(kernels), pool_(pool), plan_(plan), streaming_(streaming) {}

  void Load(int32_t number, const Adapter& adapter);
  void Unload(int32_t number) noexcept { adapters_.erase(number); }

  void Begin(std::span<const BatchRow> rows);
  // Does the first half for the plan's linear step number `step`, over the batch's first `tokens` rows. False if no
  // adapter changes that step for any of them.
  bool Reduce(size_t step, const Rows& input, const NormOp& norm, int tokens);
  // Does the second half for `count` panels of one of that step's projections, from `panel` on. `totals` are theirs.
  void AddTo(size_t projection, int panel, int count, float* totals, int padded_tokens, int thread) const;

 private:
  struct Up {
    PackedMatrix matrix;  // without panels if the adapter leaves the projection alone
    int first_rank = 0;   // its rows of `down` begin here
    float scale = 1;
    size_t token_offset = 0;  // the bytes of a token's prepared input for the projections before this one
  };
  struct StepChange {
    PackedMatrix down;  // of all the projections, one under another, so that small ranks share a panel
    int ranks = 0;
    std::vector<Up> ups;
    size_t token_bytes = 0;
  };
  struct PackedAdapter {
    SystemMemory memory;
    std::vector<StepChange> steps;
  };

  // The rows of a step that use one adapter.
  struct Group {
    const PackedAdapter* adapter;
    std::span<const ExpertUse> uses;
    const StepChange* change = nullptr;
    std::byte* inputs = nullptr;  // of its ups
  };
  // Some of a group's tokens, and some panels of its `down`.
  struct Task {
    const Group* group;
    int first;
    int count;
    int panel;
    int panels;
  };

  void Reserve(const PackedAdapter& adapter);
  void MultiplyDown(const Task& task, const Rows& input, const NormOp& norm, int thread) const;
  void PrepareUps(const Task& task, int thread) const;
  const MatrixKernels& KernelsOf(const PackedMatrix& matrix) const {
    return kernels_.matrices[static_cast<size_t>(matrix.type)];
  }
  int TileTokens() const { return KernelsOf({}).tile_tokens; }
  int TaskTokens() const { return RoundUp(4 * kFewTokens, TileTokens()); }
  size_t PaddedTokens(const Group& group) const;
  float* Reduced(int token) const { return reduced_.data<float>() + token * reduced_stride_; }

  const KernelSet& kernels_;
  ThreadPool& pool_;
  const Plan& plan_;
  Streaming streaming_;
  std::map<int32_t, PackedAdapter> adapters_;

  // Nothing below takes memory before an adapter is loaded, nor grows while steps run.
  std::vector<ExpertUse> uses_;  // by adapter, then by row
  std::vector<Group> batch_groups_;
  std::vector<Group> groups_;  // of the present step
  std::vector<Task> tasks_;
  SystemMemory reduced_;  // a row of ranks for each token
  size_t reduced_stride_ = 0;
  SystemMemory up_inputs_;
  std::vector<SystemMemory> scratch_;  // for each thread
};

}  // namespace lodger::cpu
