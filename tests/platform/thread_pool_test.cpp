#include "platform/thread_pool.h"

#include <chrono>
#include <ctime>

#include "support/testing.h"

namespace lodger {
namespace {

using namespace std::chrono_literals;

TEST(ThreadPool, RunsEachTaskOnceAndNeverTwoAsOneThread) {
  for (const int threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads, Subnormals::kKeep);
    std::vector<std::atomic<int>> busy(threads);
    std::atomic<int> clashes = 0;
    for (int job = 0; job < 3000; ++job) {
      std::vector<int> runs(job % 41);
      pool.Run(job % 41, [&](int task, int thread) {
        clashes += busy.at(thread)++;
        ++runs[task];
        --busy[thread];
      });
      ASSERT_EQ(runs, std::vector<int>(job % 41, 1));
      if (job % 500 == 0) std::this_thread::sleep_for(2ms);  // so that the workers fall asleep
    }
    EXPECT_EQ(clashes, 0);
  }
}

TEST(ThreadPool, WakesAWorkerAndWaitsForItsSlowTask) {
  ThreadPool pool(2, Subnormals::kKeep);
  std::atomic<bool> worker_started = false;
  bool worker_finished = false;
  pool.Run(2, [&](int, int thread) {
    if (thread == 0) return worker_started.wait(false);
    worker_started = true;
    worker_started.notify_all();
    std::this_thread::sleep_for(20ms);
    worker_finished = true;
  });
  EXPECT_TRUE(worker_finished);
}

TEST(ThreadPool, LosesNoTaskWhenWorkersGiveWayInTheMiddleOfAJob) {
  ThreadPool pool(3, Subnormals::kKeep);
  std::vector<int> runs(60);
  pool.Run(60, [&](int task, int) {
    std::this_thread::sleep_for(1ms);
    ++runs[task];
  });
  EXPECT_EQ(runs, std::vector<int>(60, 1));
}

TEST(ThreadPool, ASlowThreadKeepsOnlyTheTaskThatItHolds) {
  constexpr int kTasks = 40;
  ThreadPool pool(2, Subnormals::kKeep);
  std::atomic<int> by_worker = 0;
  std::atomic<int> by_caller = 0;
  pool.Run(kTasks, [&](int, int thread) {
    ++(thread == 0 ? by_caller : by_worker);
    for (int ms = 0; ms < 10'000 && (thread == 0 ? by_worker == 0 : by_caller < kTasks - 1); ++ms) {
      std::this_thread::sleep_for(1ms);
    }
  });
  EXPECT_EQ(by_worker, 1);
}

TEST(ThreadPool, WorkersKeepToTheFastCpusIfThereAreEnough) {
  const int cpu = CurrentCpu();
  EXPECT_TRUE(ThreadPool(3, Subnormals::kKeep, {cpu, cpu}).cpus().empty());
  ThreadPool pool(2, Subnormals::kKeep, {cpu, cpu});
  std::atomic<int> allowed = 0;
  pool.Run(2, [&](int, int thread) {
    if (thread == 0) return allowed.wait(0);
    EXPECT_EQ(CurrentCpu(), cpu);
    allowed = CpuAllowance();
    allowed.notify_all();
  });
  EXPECT_EQ(allowed, 1);
}

TEST(ThreadPool, UsesNoCpuWhenIdle) {
  ThreadPool pool(4, Subnormals::kKeep);
  pool.Run(100, [](int, int) { std::this_thread::sleep_for(100us); });
  std::this_thread::sleep_for(100ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(300ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
}

}  // namespace
}  // namespace lodger
