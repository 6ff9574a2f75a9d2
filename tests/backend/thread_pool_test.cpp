#include "backend/cpu/thread_pool.h"

#include <chrono>
#include <ctime>

#include "support/testing.h"

namespace lodger::cpu {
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

TEST(ThreadPool, UsesNoCpuWhenIdle) {
  ThreadPool pool(4, Subnormals::kKeep);
  pool.Run(100, [](int, int) { std::this_thread::sleep_for(100us); });
  std::this_thread::sleep_for(100ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(300ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
}

}  // namespace
}  // namespace lodger::cpu
