// Runs the steps that write and read the paged KV cache.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "backend/batch.h"
#include "backend/cpu/kernel_set.h"
#include "backend/cpu/streaming.h"
#include "backend/cpu/thread_pool.h"
#include "platform/memory.h"

namespace lodger::cpu {

// A buffer of the plan, found in the arena.
struct Rows {
  float* data = nullptr;
  size_t stride = 0;
  float* operator[](size_t row) const { return data + row * stride; }
};

// A page is [state][KV head], each as HeadLayout says.
class PagedAttention {
 public:
  static size_t PageBytes(const Plan& plan) { return StateOffsets(plan).back(); }

  PagedAttention(const Plan& plan, const KernelSet& kernels, ThreadPool& pool, const std::vector<SystemMemory>& pages,
                 Streaming streaming);

  // Once for each batch, before its steps.
  void Begin(std::span<const BatchRow> rows);

  struct StoreBuffers {
    Rows queries;
    Rows rotated_queries;
    Rows keys;
    Rows values;
  };
  void RotateAndStore(const RopeStoreStep& step, const StoreBuffers& buffers, std::span<const BatchRow> rows);
  void Attend(const AttentionStep& step, Rows queries, Rows output, std::span<const BatchRow> rows);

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

  static std::vector<size_t> StateOffsets(const Plan& plan);
  std::byte* HeadIn(int32_t page, int32_t state, int head) const;
  void AttendToSpan(const Job& job, const RowGroup& group, int head, int span, float* partials) const;
  void MergeSpan(const Job& job, const RowGroup& group, float* partials, const float* later) const;
  void WriteOutput(const Job& job, const RowGroup& group, int head, const float* partials) const;
  void RunWhole(const Job& job, int task, int thread);
  void RunSplit(const Job& job, int begin, int end);

  const Plan& plan_;
  const KernelSet& kernels_;
  const StateKernels& state_kernels_;
  ThreadPool& pool_;
  const std::vector<SystemMemory>& pages_;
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
