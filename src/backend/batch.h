// A batch as rows. Each row carries its own position and pages, so their order is free, and the rows that want logits
// come first: a step that only logits depend on then just runs over fewer rows.
#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"

namespace lodger {

struct BatchRow {
  int32_t token;
  int32_t position;
  const int32_t* pages;
};

class Batch {
 public:
  explicit Batch(const PlanOptions& limits) : limits_(limits) { rows_.reserve(limits.max_tokens); }

  void Assign(std::span<const Run> runs) {
    rows_.clear();
    for (const Run& run : runs) Append(run, run.tokens.size() - run.outputs, run.tokens.size());
    outputs_ = rows_.size();
    for (const Run& run : runs) Append(run, 0, run.tokens.size() - run.outputs);
    if (rows_.size() > static_cast<size_t>(limits_.max_tokens) || outputs_ > static_cast<size_t>(limits_.max_outputs)) {
      Fail(ErrorCode::kInternal, "A batch of ", rows_.size(), " tokens and ", outputs_, " outputs exceeds the plan.");
    }
  }

  std::span<const BatchRow> rows() const { return rows_; }
  std::span<const BatchRow> RowsFor(const Step& step) const {
    return rows().first(step.outputs_only ? outputs_ : rows_.size());
  }

 private:
  void Append(const Run& run, size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      rows_.push_back({run.tokens[i], run.position + static_cast<int32_t>(i), run.pages.data()});
    }
  }

  PlanOptions limits_;
  std::vector<BatchRow> rows_;
  size_t outputs_ = 0;
};

}  // namespace lodger
