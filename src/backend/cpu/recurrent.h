// Runs the steps that keep recurrent state. A task takes one run's tokens in order, for a part of the features.
#pragma once

#include <span>
#include <vector>

#include "backend/cpu/rows.h"
#include "backend/host_executable.h"
#include "platform/thread_pool.h"

namespace lodger::cpu {

// The state is [earlier input][feature], oldest first.
class ConvolveOp {
 public:
  ConvolveOp(const ConvolveStep& step, Rows input, Rows output);
  void Run(const KernelSet& kernels, ThreadPool& pool, const HostBlocks& blocks, std::span<const RunRows> runs) const;

 private:
  void RunPart(const KernelSet& kernels, const RunRows& rows, int feature, float* state) const;

  ConvolveStep step_;
  Rows input_;
  Rows output_;
  int taps_;
  std::vector<float> weights_;  // [tap][feature]
  std::vector<float> bias_;
};

class ScanOp {
 public:
  ScanOp(const ScanStep& step, Rows mixed, Rows decays, Rows strengths, Rows output);
  void Run(const KernelSet& kernels, ThreadPool& pool, const HostBlocks& blocks, std::span<const RunRows> runs) const;

 private:
  ScanToken TokenAt(int row, int head) const;

  ScanStep step_;
  Rows mixed_;
  Rows decays_;
  Rows strengths_;
  Rows output_;
  std::vector<float> weights_;
  std::vector<float> bias_;
};

}  // namespace lodger::cpu
