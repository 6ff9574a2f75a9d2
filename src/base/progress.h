// How far a long call has come, and a way to stop it. Any thread may use one.
#pragma once

#include <atomic>

#include "base/error.h"

namespace lodger {

class Progress {
 public:
  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }
  double fraction() const { return fraction_.load(std::memory_order_relaxed); }

  // Called by the work between slices, with a value from 0 to 1. Throws kCancelled once Cancel has been called.
  void Report(double fraction) {
    fraction_.store(fraction, std::memory_order_relaxed);
    if (cancelled()) Fail(ErrorCode::kCancelled, "The work was cancelled.");
  }

 private:
  std::atomic<bool> cancelled_{false};
  std::atomic<double> fraction_{0};
};

}  // namespace lodger
