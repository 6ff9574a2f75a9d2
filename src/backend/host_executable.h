// What the back ends that compute in the process's own memory share: the arena, the state and the walk over the steps.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <vector>

#include "backend/backend.h"
#include "backend/batch.h"
#include "platform/memory.h"

namespace lodger {

class HostBlocks {
 public:
  using Sizes = std::array<size_t, kStateKinds>;

  explicit HostBlocks(const Sizes& bytes) : bytes_(bytes) {}

  void Allocate(StateKind kind, int32_t block) {
    std::vector<SystemMemory>& blocks = blocks_[static_cast<size_t>(kind)];
    if (static_cast<size_t>(block) >= blocks.size()) blocks.resize(block + 1);
    blocks[block] = SystemMemory(BytesOf(kind));
    PreferLargePages(blocks[block].bytes());
  }
  void Free(StateKind kind, int32_t block) noexcept { blocks_[static_cast<size_t>(kind)][block] = {}; }

  size_t BytesOf(StateKind kind) const { return bytes_[static_cast<size_t>(kind)]; }
  std::byte* At(StateKind kind, int32_t block) const { return blocks_[static_cast<size_t>(kind)][block].data(); }
  float* RecurrentOf(const Run& run) const {
    return reinterpret_cast<float*>(At(StateKind::kRecurrent, run.recurrent_to));
  }

 private:
  Sizes bytes_;
  std::array<std::vector<SystemMemory>, kStateKinds> blocks_;
};

class HostExecutable : public Executable {
 public:
  void AllocateBlock(StateKind kind, int32_t block) override { blocks_.Allocate(kind, block); }
  void FreeBlock(StateKind kind, int32_t block) noexcept override { blocks_.Free(kind, block); }
  void CopyBlock(StateKind kind, int32_t from, int32_t to) final {
    std::copy_n(blocks_.At(kind, from), blocks_.BytesOf(kind), blocks_.At(kind, to));
  }

  size_t BlockBytes(StateKind kind) const final { return blocks_.BytesOf(kind); }
  void ReadBlock(StateKind kind, int32_t block, std::span<std::byte> bytes) final {
    std::copy_n(blocks_.At(kind, block), bytes.size(), bytes.begin());
  }
  void WriteBlock(StateKind kind, int32_t block, std::span<const std::byte> bytes) final {
    std::ranges::copy(bytes, blocks_.At(kind, block));
  }

  const float* Arena() const final { return arena_.data<float>(); }
  std::span<const float> Output(int32_t index) const override {
    return {RowOf(plan_.output, index), static_cast<size_t>(plan_.output_size())};
  }

  void Trim() noexcept override { arena_.Discard(); }

 protected:
  HostExecutable(const Plan& plan, size_t full_page_bytes, size_t window_page_bytes)
      : plan_(plan),
        arena_(plan.arena_floats * sizeof(float)),
        blocks_({full_page_bytes, window_page_bytes, plan.recurrent_floats * sizeof(float)}),
        batch_(plan.options) {}

  const Plan& plan() const { return plan_; }
  const Batch& batch() const { return batch_; }
  const HostBlocks& blocks() const { return blocks_; }
  float* RowOf(BufferId id, size_t row) const {
    return arena_.data<float>() + plan_.buffers[id].offset + row * plan_.buffers[id].stride;
  }

  // Lays out the batch, and fills each run's `recurrent_to`, which the steps then update in place.
  void Begin(std::span<const Run> runs) {
    batch_.Assign(runs);
    if (plan_.recurrent_floats == 0) return;
    for (const Run& run : runs) {
      if (run.recurrent_from == kNoBlock) {
        std::fill_n(blocks_.RecurrentOf(run), plan_.recurrent_floats, 0.0F);
      } else if (run.recurrent_from != run.recurrent_to) {
        CopyBlock(StateKind::kRecurrent, run.recurrent_from, run.recurrent_to);
      }
    }
  }

  // Calls run(index, rows) for each step that has rows in batch().
  template <class RunStep>
  bool WalkSteps(const ExecuteOptions& options, RunStep run) {
    using Clock = std::chrono::steady_clock;
    const bool timed = !options.step_seconds.empty();
    for (const BufferId id : plan_.imports) {
      const Buffer& buffer = plan_.buffers[id];
      std::copy_n(options.handover + buffer.offset, batch_.rows().size() * buffer.stride, RowOf(id, 0));
    }
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      if (options.stop != nullptr && options.stop->load(std::memory_order_relaxed)) return false;
      const std::span<const BatchRow> rows = batch_.RowsFor(plan_.steps[i]);
      if (rows.empty()) continue;
      const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
      run(i, rows);
      if (timed) options.step_seconds[i] += std::chrono::duration<double>(Clock::now() - start).count();
    }
    return true;
  }

 private:
  const Plan& plan_;
  SystemMemory arena_;
  HostBlocks blocks_;
  Batch batch_;
};

}  // namespace lodger
