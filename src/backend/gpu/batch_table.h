// A batch as the kernels read it. All that changes from one token to the next is here, so recorded work can be
// replayed.
#pragma once

#include <compare>
#include <vector>

#include "backend/batch.h"
#include "backend/gpu/terms.h"

namespace lodger::gpu {

// The batches that one recording serves. Each count is an upper bound.
struct BatchClass {
  // Up to this many rows, a product streams its weights; tiles would leave most of a GPU idle.
  static constexpr uint kMostStreamedRows = 16;
  static constexpr uint kMostBestRows = 64;

  uint rows = 0;
  uint outputs = 0;
  uint runs = 0;
  uint depth = 0;  // positions, where there are enough rows for attention to take long
  bool best = false;
  bool timed = false;
  std::vector<int32_t> adapters;  // in order

  static BatchClass Largest(const Plan& plan);
  // Allocates nothing once `adapters` has had as many.
  void Assign(const Plan& plan, std::span<const Run> batch, const ExecuteOptions& options);

  uint RowsFor(const Step& step) const { return step.outputs_only ? outputs : rows; }
  uint StretchesIn(uint count) const { return std::min(count, count / kStretchRows + 2 * runs); }
  auto operator<=>(const BatchClass&) const = default;
};

// Places in the table, for one class.
struct TableLayout {
  TableLayout(const Plan& plan, const BatchClass& size);

  // Within a row's turns, where those of a RoPE begin.
  static uint TurnsBefore(const Plan& plan, size_t rope);

  uint stretches;
  uint runs;
  uint run_rows;
  uint turns;
  uint pages;
  size_t words;
};

class BatchTable {
 public:
  explicit BatchTable(const Plan& plan);

  // The words that matter, valid until the next call.
  std::span<const uint> Write(const Batch& batch, const BatchClass& size, int32_t best);

 private:
  void WriteRun(const RunRows& rows, uint entry, const TableLayout& places);
  void WriteStretches(std::span<const BatchRow> rows, uint outputs, uint place);

  const Plan& plan_;
  const uint turn_words_;
  const std::array<bool, 2> keeps_pages_;
  std::vector<uint> words_;
  std::vector<float> turns_;
  uint next_row_list_ = 0;
  uint next_page_ = 0;
};

}  // namespace lodger::gpu
