// Runs a plan's linear steps: norm and input preparation, the products, and the output slot.
#pragma once

#include <vector>

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/low_rank.h"
#include "backend/cpu/pack.h"
#include "backend/cpu/rows.h"
#include "backend/cpu/streaming.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace lodger::cpu {

// A linear step with its weights packed and its buffers found.
struct LinearOp {
  struct Operand {
    PackedMatrix matrix;
    std::vector<float> bias;  // empty, or padded like the rows
    int input = 0;            // which of the prepared inputs it multiplies
  };
  struct Target {
    Operand first;
    Operand up;  // without panels unless the step is gated
    Activation activation;
    const float* residual = nullptr;
    Rows output;
  };

  Rows input;
  NormOp norm;
  std::vector<Target> targets;

  // Set by LinearRunner::Admit.
  std::vector<const MatrixKernels*> inputs;  // each distinct way in which the input is prepared
  int few_panels = 0;                        // in a task, for few tokens
  int many_panels = 0;
};

class LinearRunner {
 public:
  LinearRunner(const KernelSet& kernels, ThreadPool& pool, int max_tokens, Streaming streaming)
      : kernels_(kernels), pool_(pool), max_tokens_(max_tokens), streaming_(streaming) {}

  // Every step is admitted, then the scratch memory is allocated, and then steps may run.
  void Admit(LinearOp& op);
  void Allocate();

  // `following` is the step that will run next, whose first weights are prefetched. `adapters`, if any token
  // has one, has done its first half of this step.
  void Run(const LinearOp& op, int tokens, const LinearOp& following, const LowRankRunner* adapters = nullptr);

 private:
  struct alignas(128) Scratch {
    SystemMemory memory;
    float* normed;
    std::byte* inputs;  // for few tokens each thread prepares its own, which saves waiting for one that does
    float* totals;
    uint64_t prepared_for = 0;
  };
  struct Job;

  void Prepare(const Job& job, int token, float* normed, std::byte* inputs) const;
  void Multiply(const Job& job, int task, int thread);

  const KernelSet& kernels_;
  ThreadPool& pool_;
  int max_tokens_;
  Streaming streaming_;
  size_t max_columns_ = 0;
  size_t max_token_bytes_ = 0;  // of all of a step's prepared inputs
  int max_tile_tokens_ = kFewTokens;
  SystemMemory shared_inputs_;
  std::vector<Scratch> scratch_;
  uint64_t runs_ = 0;
};

}  // namespace lodger::cpu
