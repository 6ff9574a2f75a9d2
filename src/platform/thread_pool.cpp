#include "platform/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>

#include "base/error.h"

namespace lodger {
namespace {

using std::chrono::microseconds;

// Long enough to bridge the sampling between two tokens, since waking a thread takes about as long.
constexpr microseconds kWorkerPatience{500};
// A longer wait suggests that a worker lost its core. By sleeping, the caller lends it its own.
constexpr microseconds kCallerPatience{200};
// A worker that shares its core should lose it between tasks, where that delays nobody. So it offers the core to others
// this often, which is before the system would take it, and also while it waits.
constexpr microseconds kWorkerTurn{1500};
constexpr microseconds kYieldAfter{20};

template <class Done>
bool Spin(microseconds patience, microseconds yield_after, Done done) {
  constexpr int kTriesBetweenClocks = 64;
  std::chrono::steady_clock::time_point start;
  for (bool first = true;; first = false) {
    for (int i = 0; i < kTriesBetweenClocks; ++i) {
      if (done()) return true;
      RelaxCpu();
    }
    const auto now = std::chrono::steady_clock::now();
    if (first) start = now;
    if (now - start > patience) return false;
    if (now - start > yield_after) std::this_thread::yield();
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads, Subnormals subnormals, std::vector<int> fast_cpus)
    : shares_(threads), wanted_awake_(std::min(threads, std::max(2, CpuAllowance())) - 1) {
  if (static_cast<size_t>(threads) <= fast_cpus.size()) cpus_ = std::move(fast_cpus);
  workers_.reserve(threads - 1);
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back(&ThreadPool::Serve, this, thread, subnormals);
  } catch (const std::system_error& error) {
    Stop();
    Fail(ErrorCode::kOutOfMemory, "Cannot start ", threads, " threads: ", error.what(), ". Ask for fewer.");
  } catch (...) {
    Stop();
    throw;
  }
}

void ThreadPool::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  invited_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Share(int count, const void* work, Call call) {
  work_ = work;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int thread = 0; thread < size(); ++thread) {
    const auto end = static_cast<uint64_t>(FirstTask(thread + 1, count));
    shares_[thread].range.store(end << 32 | static_cast<uint64_t>(FirstTask(thread, count)), std::memory_order_release);
  }
  caller_cpu_.store(CurrentCpu(), std::memory_order_relaxed);
  job_.store(job_.load(std::memory_order_relaxed) + 1, std::memory_order_release);

  // A worker that falls asleep just now misses this job, and is woken for the next.
  if (const int missing = std::min(wanted_awake_, count - 1) - awake_.load(std::memory_order_relaxed); missing > 0) {
    {
      const std::scoped_lock lock(mutex_);
      invitations_ += missing;
      awake_ += missing;
    }
    for (int i = 0; i < missing; ++i) invited_.notify_one();
  }

  TakeTasks(0, Clock::time_point::max());
  const auto done = [this] { return unfinished_.load() == 0; };
  if (Spin(kCallerPatience, kCallerPatience, done)) return;
  std::unique_lock lock(mutex_);
  caller_asleep_ = true;
  finished_.wait(lock, done);
  caller_asleep_ = false;
}

bool ThreadPool::TakeTasks(int thread, Clock::time_point until) {
  int finished = 0;
  bool in_time = true;
  for (int i = 0; i < size() && in_time; ++i) {
    std::atomic<uint64_t>& range = shares_[(thread + i) % size()].range;
    uint64_t seen = range.load(std::memory_order_relaxed);
    while (in_time && static_cast<uint32_t>(seen) < seen >> 32) {
      // If a new job has put the same range here meanwhile, this simply takes a task of that job.
      const uint64_t rest = i == 0 ? seen + 1 : seen - (uint64_t{1} << 32);
      if (!range.compare_exchange_weak(seen, rest, std::memory_order_acquire, std::memory_order_relaxed)) continue;
      call_(work_, static_cast<int>(i == 0 ? static_cast<uint32_t>(seen) : rest >> 32), thread);
      ++finished;
      seen = rest;
      in_time = thread == 0 || Clock::now() < until;
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished && caller_asleep_) {
    const std::scoped_lock lock(mutex_);
    finished_.notify_one();
  }
  return in_time;
}

void ThreadPool::Serve(int thread, Subnormals subnormals) {
  const FloatMode mode(subnormals);
  for (;; --awake_) {
    {
      std::unique_lock lock(mutex_);
      invited_.wait(lock, [this] { return invitations_ > 0 || stopping_; });
      if (stopping_) return;
      --invitations_;
    }
    // Anew at each waking, since Android resets affinity when it moves an app between foreground and background.
    const CpuPreference preference(cpus_);
    uint64_t job = 0;
    Clock::time_point turn_ends = Clock::now() + kWorkerTurn;
    do {
      job = job_.load(std::memory_order_acquire);
      // Beside a busy process the system tends to put a worker on the caller's CPU, where it adds nothing.
      if (const int cpu = CurrentCpu(); cpu >= 0 && cpu == caller_cpu_.load(std::memory_order_relaxed))
        LeaveCurrentCpu();
      while (!TakeTasks(thread, turn_ends)) {
        std::this_thread::yield();
        turn_ends = Clock::now() + kWorkerTurn;
      }
    } while (Spin(kWorkerPatience, kYieldAfter, [&] { return job_.load(std::memory_order_relaxed) != job; }));
  }
}

}  // namespace lodger
