// Compares a GPU's kernels with the reference back end, before a model is trusted to them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/gpu_trials.h"

namespace lodger {

// Of the difference's size to the result's, for any one token. Rounding to int8 costs about a third of this at most.
inline constexpr double kGpuTolerance = 0.06;

struct TrialResult {
  std::string trial;  // the first that failed, or else the worst
  double error = 0;   // infinite for a value that is not a number, and for a wrong choice of the highest

  bool passed() const { return error <= kGpuTolerance; }
};

// Leaves the progress where it is, but can be cancelled through it. Throws what the back end throws.
TrialResult RunGpuTrials(const Backend& backend, Progress& progress);

// The rows of all batches. One whose highest values were wrongly picked begins with NaN.
std::vector<float> OutputsOf(const GpuTrial& trial, const Backend& backend, Progress& progress);

// The size of the difference as a share of the size of `wanted`, in the worst row.
double WorstRowError(std::span<const float> got, std::span<const float> wanted, size_t row_size);

}  // namespace lodger
