// Runs a plan's expert steps. A batch's tokens are sorted by expert, so that each expert's weights are read once.
#pragma once

#include <vector>

#include "backend/cpu/pack.h"
#include "backend/cpu/product.h"
#include "backend/cpu/rows.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace lodger::cpu {

// An expert step with its weights packed and its buffers found.
struct ExpertsOp {
  struct Expert {
    PackedMatrix gate;
    PackedMatrix up;
    PackedMatrix down;
  };

  ExpertsSpec spec;
  std::vector<Expert> experts;
  std::vector<float> scales;  // may be empty
  Rows input;
  Rows scores;
  Rows residual;  // may have no data
  Rows output;
};

class ExpertsRunner {
 public:
  ExpertsRunner(const KernelSet& kernels, ThreadPool& pool, int max_tokens, Streaming streaming)
      : kernels_(kernels), pool_(pool), max_tokens_(max_tokens), streaming_(streaming), totals_(pool.size()) {}

  // Makes room for a step, which may then run.
  void Admit(const ExpertsOp& op);
  void Run(const ExpertsOp& op, int tokens);
  void Trim() const noexcept;

 private:
  struct Choice {
    int expert;
    float share;
  };
  // The uses of one expert.
  struct Group {
    const ExpertsOp::Expert* expert;
    int first_use;
    int uses;
    // Prepared for each matrix. The first two are the same unless their types need them to differ.
    std::byte* gate_input;
    std::byte* up_input;
    std::byte* down_input;
  };

  const MatrixKernels& KernelsOf(const PackedMatrix& matrix) const {
    return kernels_.matrices[static_cast<size_t>(matrix.type)];
  }
  Product ProductOf(const PackedMatrix& matrix, int tokens) const {
    return {KernelsOf(matrix), matrix.columns, tokens};
  }
  bool SharesInput(const ExpertsOp::Expert& expert) const {
    return KernelsOf(expert.gate).prepare == KernelsOf(expert.up).prepare;
  }
  Rows Hidden(const ExpertsOp& op) const;

  void Choose(const ExpertsOp& op, int token);
  void SortByExpert(const ExpertsOp& op, int tokens);
  void Expand(const ExpertsOp& op, int task, int task_panels, int thread);
  void Contract(const ExpertsOp& op, int tokens, int task, int task_panels, int thread);

  const KernelSet& kernels_;
  ThreadPool& pool_;
  int max_tokens_;
  Streaming streaming_;
  std::vector<Choice> choices_;  // by token
  std::vector<ExpertUse> uses_;  // by expert
  std::vector<int> next_use_;    // by expert, while sorting
  std::vector<Group> groups_;
  SystemMemory inputs_;
  SystemMemory hidden_;               // a row for each use
  std::vector<SystemMemory> totals_;  // by thread
};

}  // namespace lodger::cpu
