// What a step costs, by its rows, so that a draft is tried only if it is likely to pay.
//
// A step streams the weights and the state from memory, and does arithmetic for each row. The plan gives the amounts.
// How many rows' arithmetic takes as long as the streaming varies twentyfold between CPUs and formats, so it is learnt
// from the times of steps. On a GPU it is fixed, since there the rows of a step can change the last bits, and an
// identical run has to repeat.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/pace.h"

namespace lodger {

struct StepLoad {
  int32_t rows = 0;
  int32_t outputs = 0;
  double attending = 0;  // in Pace's unit
  double state = 0;      // as a share of the streamed weights
};

class StepCost {
 public:
  StepCost(const Plan& plan, bool on_host);

  bool is_timed() const { return is_timed_; }
  double free_rows() const { return free_rows_; }

  void AddRun(StepLoad& load, int32_t position, int32_t rows, int32_t outputs) const;
  // To a run that the load has already.
  void AddRows(StepLoad& load, int32_t position, int32_t rows, int32_t outputs) const;
  // The unit is the time to stream the weights.
  double Of(const StepLoad& load) const { return Of(load, free_rows_); }
  // An average over the next few, since a single one may fit in the padding or begin a wider tile.
  double OfFurtherRow(const StepLoad& load, int32_t position) const;
  // Takes every step, in order.
  void Observe(const StepLoad& load, double milliseconds);

 private:
  static constexpr size_t kEstimates = 20;

  double Of(const StepLoad& load, double free_rows) const;

  Pace pace_;
  bool is_timed_;
  double free_rows_;
  std::array<double, kEstimates> errors_;  // of each estimate of free_rows_, fading with age
  int32_t steps_to_skip_ = 1;              // the first one also reads the weights in
  StepLoad last_load_;
  double last_ms_ = 0;
};

}  // namespace lodger
