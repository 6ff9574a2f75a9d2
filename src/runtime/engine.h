// One thread for each loaded model, which runs the tokens of many sequences in each step.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "backend/backend.h"
#include "runtime/job.h"
#include "runtime/scheduler.h"

namespace lodger {

struct EngineLimits {
  uint64_t state_bytes = UINT64_MAX;
  int32_t max_waiting = INT32_MAX;  // replies that have no place to run; other jobs bound themselves
};

struct Activity {
  uint64_t running = 0;
  uint64_t waiting = 0;
  uint64_t state_bytes = 0;
  uint64_t state_limit_bytes = 0;
  uint64_t recomputed_tokens = 0;  // since the load, of jobs that were set aside
};

class Engine {
 public:
  // `plan` must outlive the engine.
  Engine(const Plan& plan, std::unique_ptr<Executable> executable, const EngineLimits& limits = {},
         DraftModel draft = {});
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Any thread may make these calls. After Stop those that give work throw kCancelled.
  void Submit(const std::shared_ptr<Job>& job) { Submit({&job, 1}); }
  // Queues all of them or none, and at once, so that they can share batches. Throws kBusy if the queue is full, and
  // kContextFull for a job whose state could never fit.
  void Submit(std::span<const std::shared_ptr<Job>> jobs);
  // Writes a row of logits for each of tokens[first] and those after it, and waits for them.
  void ComputeLogits(std::span<const int32_t> tokens, int32_t first, std::span<float> logits, AdapterUse adapter = {});
  // Runs `task` on the engine's thread between two steps, and waits for it. It should end soon once `stop` is set. The
  // limit on state does not bind it. The call itself needs no memory, so a destructor can rely on it.
  using Task = std::function<void(Executable&, BlockPool&, const std::atomic<bool>& stop)>;
  void RunAlone(const Task& task);
  // As RunAlone, for a short task on the kept sequences. The limit on state binds it.
  void WithCache(const std::function<void(Executable&, BlockPool&, PrefixCache&)>& task);
  // Forgets kept sequences, frees spare blocks, and has the back end give up what it can.
  void Trim();
  // Never waits for a step.
  Activity activity();
  // Ends all work with kCancelled, without waiting.
  void Stop() noexcept;

 private:
  using Entry = Scheduler::Entry;
  struct WaitingTask;

  void Serve() noexcept;
  bool WaitForWork(WaitingTask*& task);
  void RunTask(WaitingTask& waiting) noexcept;
  void Publish(const std::list<Entry>& retired);
  void End(std::list<Entry> retired);
  void Step();
  bool Execute(std::span<const Run> runs);

  const Plan& plan_;
  const StateBudget budget_;
  const size_t max_waiting_;
  std::unique_ptr<Executable> executable_;
  std::atomic<bool> stopping_{false};  // set under the mutex

  // Only the engine's thread uses these.
  BlockPool pool_;
  Speculator speculator_;
  Scheduler scheduler_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Entry> submitted_;
  WaitingTask* tasks_ = nullptr;   // the oldest
  std::shared_ptr<Job> lone_job_;  // the only one in the step being executed, whose `abandoned` then stops the step
  size_t unfinished_ = 0;
  size_t unfinished_replies_ = 0;
  // The scheduler's figures, as last published.
  size_t places_;
  size_t running_ = 0;
  uint64_t recomputed_tokens_ = 0;
  std::thread thread_;
};

}  // namespace lodger
