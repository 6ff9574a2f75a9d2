// A batch as rows. Each row carries its own position and run, so their order is free, and the rows that want an output
// come first: a step that only outputs depend on then just runs over fewer rows.
#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"

namespace lodger {

struct BatchRow {
  int32_t token;
  int32_t position;
  const Run* run;

  // The positions that it sees of a state.
  int32_t FirstSeen(const StateSpec& state) const {
    return state.window > 0 && position >= state.window ? position + 1 - state.window : 0;
  }
  int32_t LastSeen(const StateSpec& state) const {
    return state.causal ? position : run->position + static_cast<int32_t>(run->tokens.size()) - 1;
  }

  int32_t Page(StateKind kind, int32_t index) const {
    return (kind == StateKind::kWindow ? run->window_pages : run->pages)[index];
  }

  int32_t TableRow(EmbedSpec::Index index) const {
    if (index == EmbedSpec::kSegment) return position >= run->second_segment ? 1 : 0;
    return index == EmbedSpec::kPosition ? position : token;
  }
};

// The planner has checked the positions, and the runtime the tokens.
inline void RequireSegments(const EmbedStep& step, std::span<const BatchRow> rows) {
  if (step.spec.index != EmbedSpec::kSegment) return;
  for (const BatchRow& row : rows) {
    if (row.TableRow(step.spec.index) < step.table->rows) continue;
    Fail(ErrorCode::kBadModel, "The tokenizer marks a second text, but ", step.table->name, " has no row for one.");
  }
}

// Where the tokens of a run lie.
struct RunRows {
  const Run* run;
  int32_t first_output_row;
  int32_t first_silent_row;

  int32_t size() const { return static_cast<int32_t>(run->tokens.size()); }
  int32_t operator[](int32_t token) const {
    const int32_t first_output = run->outputs_first ? 0 : size() - run->outputs;
    if (token < first_output) return first_silent_row + token;
    if (token < first_output + run->outputs) return first_output_row + token - first_output;
    return first_silent_row + token - run->outputs;
  }
};

class Batch {
 public:
  explicit Batch(const PlanOptions& limits) : limits_(limits) {
    rows_.reserve(limits.max_tokens);
    runs_.reserve(limits.max_tokens);
  }

  // Points into `runs`.
  void Assign(std::span<const Run> runs) {
    size_t tokens = 0;
    outputs_ = 0;
    for (const Run& run : runs) {
      tokens += run.tokens.size();
      outputs_ += run.outputs;
    }
    if (tokens > static_cast<size_t>(limits_.max_tokens) || outputs_ > limits_.max_outputs) {
      Fail(ErrorCode::kInternal, "A batch of ", tokens, " tokens and ", outputs_, " outputs exceeds the plan.");
    }
    rows_.resize(tokens);
    runs_.clear();
    RunRows place = {nullptr, 0, outputs_};
    for (const Run& run : runs) {
      place.run = &run;
      runs_.push_back(place);
      for (int32_t i = 0; i < place.size(); ++i) rows_[place[i]] = {run.tokens[i], run.position + i, &run};
      place.first_output_row += run.outputs;
      place.first_silent_row += place.size() - run.outputs;
    }
  }

  std::span<const BatchRow> rows() const { return rows_; }
  std::span<const RunRows> runs() const { return runs_; }
  std::span<const BatchRow> RowsFor(const Step& step) const {
    return step.outputs_only ? rows().first(outputs_) : rows();
  }

 private:
  PlanOptions limits_;
  std::vector<BatchRow> rows_;
  std::vector<RunRows> runs_;
  int32_t outputs_ = 0;
};

}  // namespace lodger
