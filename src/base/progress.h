// How far a long call has come, and a way to stop it. Any thread may use one.
#pragma once

#include <atomic>

#include "base/error.h"

namespace lodger {

class Progress {
 public:
  Progress() = default;
  // A stage of other work, which moves that from one fraction to another, and is cancelled with it.
  Progress(Progress& whole, double from, double to) : whole_(&whole), from_(from), to_(to) {}

  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  bool cancelled() const {
    return cancelled_.load(std::memory_order_relaxed) || (whole_ != nullptr && whole_->cancelled());
  }
  double fraction() const { return fraction_.load(std::memory_order_relaxed); }

  // Called by the work between slices, with a value from 0 to 1. Throws kCancelled once Cancel has been called.
  void Report(double fraction) {
    fraction_.store(fraction, std::memory_order_relaxed);
    if (whole_ != nullptr) whole_->Report(from_ + fraction * (to_ - from_));
    if (cancelled()) Fail(ErrorCode::kCancelled, "The work was cancelled.");
  }

 private:
  Progress* whole_ = nullptr;
  double from_ = 0;
  double to_ = 1;
  std::atomic<bool> cancelled_{false};
  std::atomic<double> fraction_{0};
};

}  // namespace lodger
