#include "runtime/step_cost.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/exact_math.h"

namespace lodger {
namespace {

// A smaller model's steps are so short that their times are mostly noise.
constexpr uint64_t kLeastTimedBytes = uint64_t{16} << 20;
constexpr double kUntimedFreeRows = 8;
// The estimates rise from this by a factor. The least still tries a sure guess, so a wrong estimate does not last.
constexpr double kFewestFreeRows = 0.7;
constexpr double kEstimateFactor = 1.2;
constexpr size_t kFirstEstimate = 5;  // a cautious one
constexpr double kFirstErrorSlope = 0.01;
constexpr double kErrorKept = 0.98;

// Up to this many rows are padded to a power of two, and more to whole tiles. The CPU multiplies them while it fetches
// further weights. Where steps are not timed, that is relied on only up to this many.
constexpr int32_t kStreamedRows = 8;
constexpr int32_t kRowsOfATile = 4;

double EstimateAt(size_t index) {
  double rows = kFewestFreeRows;
  for (size_t i = 0; i < index; ++i) rows *= kEstimateFactor;
  return rows;
}

int32_t PaddedRows(int32_t rows) {
  if (rows == 0 || rows > kStreamedRows) return RoundUp(rows, kRowsOfATile);
  return static_cast<int32_t>(std::bit_ceil(static_cast<uint32_t>(rows)));
}

}  // namespace

StepCost::StepCost(const Plan& plan, bool on_host)
    : pace_(plan),
      is_timed_(on_host && MemoryNeedsOf(plan).streamed_weight_bytes >= kLeastTimedBytes),
      free_rows_(is_timed_ ? EstimateAt(kFirstEstimate) : kUntimedFreeRows) {
  for (size_t i = 0; i < kEstimates; ++i) {
    errors_[i] = kFirstErrorSlope * static_cast<double>(std::max(i, kFirstEstimate) - std::min(i, kFirstEstimate));
  }
}

void StepCost::AddRun(StepLoad& load, int32_t position, int32_t rows, int32_t outputs) const {
  load.state += pace_.StateShare(position);
  AddRows(load, position, rows, outputs);
}

void StepCost::AddRows(StepLoad& load, int32_t position, int32_t rows, int32_t outputs) const {
  load.rows += rows;
  load.outputs += outputs;
  load.attending += rows * (pace_.TokenWork(position + rows / 2) - 1);
}

double StepCost::Of(const StepLoad& load, double free_rows) const {
  const double output_work = pace_.OutputWork();
  const double work = PaddedRows(load.rows) + output_work * PaddedRows(load.outputs) + load.attending;
  const double arithmetic = work / (1 + output_work) / free_rows;
  // Each further row wakes some of the experts that those before it left idle.
  const Pace::Experts experts = pace_.experts();
  const double still_idle = experts.used_share < 1 ? exact::Pow(1 - experts.used_share, load.rows - 1) : 1;
  const double memory = 1 + load.state + experts.idle_work / (1 + output_work) * (1 - still_idle);
  const bool overlap = is_timed_ || load.rows <= kStreamedRows;
  return overlap ? std::sqrt(memory * memory + arithmetic * arithmetic) : memory + arithmetic;
}

double StepCost::OfFurtherRow(const StepLoad& load, int32_t position) const {
  const int32_t added = load.rows < kStreamedRows ? kStreamedRows - load.rows : load.rows;
  StepLoad wider = load;
  AddRows(wider, position, added, added);
  return (Of(wider) - Of(load)) / added;
}

// Only neighbouring steps are compared, so the machine's speed may drift. No step can add more than 1 to an error, so
// one that was interrupted does little harm.
void StepCost::Observe(const StepLoad& load, double milliseconds) {
  if (!is_timed_ || milliseconds <= 0) return;
  if (steps_to_skip_ > 0) {
    --steps_to_skip_;
    return;
  }
  if (last_ms_ > 0 && PaddedRows(load.rows) != PaddedRows(last_load_.rows)) {
    for (size_t i = 0; i < kEstimates; ++i) {
      const double expected_ms = last_ms_ * Of(load, EstimateAt(i)) / Of(last_load_, EstimateAt(i));
      errors_[i] = kErrorKept * errors_[i] + std::fabs(milliseconds - expected_ms) / (milliseconds + expected_ms);
    }
    free_rows_ = EstimateAt(static_cast<size_t>(std::ranges::min_element(errors_) - errors_.begin()));
  }
  last_load_ = load;
  last_ms_ = milliseconds;
}

}  // namespace lodger
