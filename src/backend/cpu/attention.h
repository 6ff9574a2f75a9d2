// Runs the steps that write and read the paged KV cache.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "backend/cpu/rows.h"
#include "backend/cpu/streaming.h"
#include "backend/host_executable.h"
#include "platform/memory.h"
#include "platform/thread_pool.h"

namespace lodger::cpu {

struct StoreOp {
  RopeStoreStep step;
  Rows queries;
  Rows rotated_queries;
  Rows keys;
  Rows values;
  NormOp query_norm;
  NormOp key_norm;
  NormOp value_norm;
};

struct AttendOp {
  AttentionStep step;
  Rows queries;
  Rows output;
};

// A page is [state][KV head], each as HeadLayout says.
class PagedAttention {
 public:
  static size_t PageBytes(const Plan& plan, StateKind kind);
  static void ErasePositions(const Plan& plan, StateKind kind, int32_t first, std::span<std::byte> page);

  PagedAttention(const Plan& plan, const KernelSet& kernels, ThreadPool& pool, const HostBlocks& blocks,
                 Streaming streaming);

  // Once for each batch, before its steps.
  void Begin(std::span<const BatchRow> rows);

  void RotateAndStore(const StoreOp& op, std::span<const BatchRow> rows);
  void Attend(const AttendOp& op, std::span<const BatchRow> rows);

 private:
  // Neighbouring rows of one sequence, and the spans that they see.
  struct RowGroup {
    int row;
    int rows;
    int first_span;
    int spans;
    int spans_before;        // in earlier groups
    size_t partials_before;  // in earlier groups, if every span's were kept
  };
  struct Job;

  std::byte* HeadIn(const BatchRow& row, int32_t page, int32_t state, int head) const;
  void AttendToSpan(const Job& job, const RowGroup& group, int head, int span, float* partials) const;
  void MergeSpan(const Job& job, const RowGroup& group, float* partials, const float* later) const;
  void WriteOutput(const Job& job, const RowGroup& group, int head, const float* partials) const;
  void RunWhole(const Job& job, int task, int thread);
  void RunSplit(const Job& job, int begin, int end);

  const Plan& plan_;
  const KernelSet& kernels_;
  const StateKernels& state_kernels_;
  ThreadPool& pool_;
  const HostBlocks& blocks_;
  Streaming streaming_;
  std::vector<size_t> state_offsets_;
  std::vector<HeadLayout> layouts_;        // by state
  std::vector<std::vector<float>> turns_;  // by RoPE: each row's cosines and sines
  std::vector<SystemMemory> scratch_;      // by thread
  SystemMemory shared_partials_;
  std::vector<RowGroup> groups_;
  std::vector<std::atomic<int>> spans_done_;  // by group and KV head; zero between steps
};

}  // namespace lodger::cpu
