// Runs numbered tasks on a fixed set of threads, the caller's among them.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "platform/cores.h"
#include "platform/cpu.h"

namespace lodger {

// Each thread starts on a run of neighbouring tasks, and then takes others' from the far end. A job is over when its
// tasks are, not when every thread has looked in, so a thread that has no core delays nobody unless it holds a task.
class ThreadPool {
 public:
  // The workers compute in this mode, and keep to `fast_cpus` if there are enough of those. The caller sets its own
  // mode, and may keep to cpus().
  ThreadPool(int threads, Subnormals subnormals, std::vector<int> fast_cpus = FastCpus());
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { Stop(); }

  int size() const { return static_cast<int>(shares_.size()); }
  std::span<const int> cpus() const { return cpus_; }  // empty if any will do

  // Where a thread starts, out of `count` tasks.
  int FirstTask(int thread, int count) const {
    return static_cast<int>((int64_t{count} * thread + size() - 1) / size());
  }

  // Calls work(task, thread) for each task below `count`, and waits. `work` must not throw.
  template <class Work>
  void Run(int count, const Work& work) {
    if (count <= 1 || size() == 1) {
      for (int task = 0; task < count; ++task) work(task, 0);
      return;
    }
    Share(count, &work,
          [](const void* erased, int task, int thread) { (*static_cast<const Work*>(erased))(task, thread); });
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Call = void (*)(const void* work, int task, int thread);
  static constexpr size_t kApart = 128;  // two cache lines, which are often fetched together

  // The tasks that nobody has taken: the first in the low half, and the end in the high half.
  struct alignas(kApart) TaskShare {
    std::atomic<uint64_t> range{0};
  };

  void Share(int count, const void* work, Call call);
  void Serve(int thread, Subnormals subnormals);
  // Gives false if it stopped for `until`, with tasks perhaps left.
  bool TakeTasks(int thread, Clock::time_point until);
  void Stop();

  std::vector<TaskShare> shares_;
  std::vector<int> cpus_;
  std::vector<std::thread> workers_;
  int wanted_awake_;  // more workers than other CPUs would only take turns

  // Read only by a thread that holds a task, and so never while they change.
  alignas(kApart) const void* work_ = nullptr;
  Call call_ = nullptr;
  std::atomic<uint64_t> job_{0};
  std::atomic<int> caller_cpu_{-1};
  std::atomic<bool> stopping_{false};

  alignas(kApart) std::atomic<int> unfinished_{0};
  std::atomic<bool> caller_asleep_{false};

  alignas(kApart) std::atomic<int> awake_{0};
  std::mutex mutex_;
  int invitations_ = 0;  // sleepers that have been asked to wake, and are counted in awake_
  std::condition_variable invited_;
  std::condition_variable finished_;
};

}  // namespace lodger
