// What the back ends that compute in the process's own memory share: the arena, the pages and the walk over the steps.
#pragma once

#include <chrono>
#include <cstring>
#include <vector>

#include "backend/backend.h"
#include "backend/batch.h"
#include "platform/memory.h"

namespace lodger {

class HostExecutable : public Executable {
 public:
  void AllocatePage(int32_t page) override {
    if (static_cast<size_t>(page) >= pages_.size()) pages_.resize(page + 1);
    pages_[page] = SystemMemory(page_bytes_);
    PreferLargePages(pages_[page].bytes());
  }
  void FreePage(int32_t page) noexcept override { pages_[page] = {}; }
  void CopyPage(int32_t from, int32_t to) override { std::memcpy(pages_[to].data(), pages_[from].data(), page_bytes_); }

  std::span<const float> Logits(int32_t output) const override {
    return {RowOf(plan_.logits, output), static_cast<size_t>(plan_.vocabulary())};
  }

  void Trim() noexcept override { arena_.Discard(); }

 protected:
  HostExecutable(const Plan& plan, size_t page_bytes)
      : plan_(plan), page_bytes_(page_bytes), arena_(plan.arena_floats * sizeof(float)), batch_(plan.options) {}

  const Plan& plan() const { return plan_; }
  Batch& batch() { return batch_; }
  const std::vector<SystemMemory>& pages() const { return pages_; }
  float* RowOf(BufferId id, size_t row) const {
    return arena_.data<float>() + plan_.buffers[id].offset + row * plan_.buffers[id].stride;
  }

  // Calls run(index, work, rows) for each step that has rows in batch(), with `work` as its own type.
  template <class RunStep>
  bool WalkSteps(const ExecuteOptions& options, RunStep run) {
    using Clock = std::chrono::steady_clock;
    const bool timed = !options.step_seconds.empty();
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      if (options.stop != nullptr && options.stop->load(std::memory_order_relaxed)) return false;
      const std::span<const BatchRow> rows = batch_.RowsFor(plan_.steps[i]);
      if (rows.empty()) continue;
      const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
      std::visit([&](const auto& work) { run(i, work, rows); }, plan_.steps[i].work);
      if (timed) options.step_seconds[i] += std::chrono::duration<double>(Clock::now() - start).count();
    }
    return true;
  }

 private:
  const Plan& plan_;
  size_t page_bytes_;
  SystemMemory arena_;
  std::vector<SystemMemory> pages_;
  Batch batch_;
};

}  // namespace lodger
