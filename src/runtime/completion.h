// Lets a caller wait for work on the engine's thread, and throws what that work threw.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/failure.h"

namespace lodger {

class Completion {
 public:
  void Set(std::optional<Failure> failure) noexcept {
    const std::lock_guard lock(mutex_);
    failure_ = std::move(failure);
    done_ = true;
    changed_.notify_one();  // under the lock, since the waiter may then destroy this
  }

  void Wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return done_; });
    if (failure_) failure_->Throw();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool done_ = false;
  std::optional<Failure> failure_;
};

}  // namespace lodger
