// The scheduler: one thread for each loaded model, which runs the tokens of many sequences in each step.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "backend/backend.h"
#include "runtime/failure.h"
#include "runtime/prefix_cache.h"
#include "runtime/sampler.h"
#include "runtime/sequence.h"

namespace lodger {

// The work on one sequence. It is done when all its tokens have been run. The engine's thread makes the virtual calls,
// so a job must hold no reference that keeps its model alive.
class Job {
 public:
  virtual ~Job() = default;

  // The job has left the queue, and this many of its tokens need not be run.
  virtual void Start(int32_t /*cached_tokens*/) {}
  // Takes the output of each position from `first_output` on, in order. If the plan is causal, it may add to `tokens`.
  virtual void Accept(std::span<const float> output, Sampler& sampler) = 0;
  // The last call, however the job ended.
  virtual void End(std::optional<Failure> failure) noexcept = 0;

  std::vector<int32_t> tokens;  // at least one, and never more than the context
  int32_t first_output = 0;
  bool only_first = false;             // no token but the first gives an output
  int32_t second_segment = INT32_MAX;  // see Run
  bool uses_cache = false;
  std::optional<int32_t> checkpoint;   // how many of its tokens a later job is likely to begin with
  std::atomic<bool> abandoned{false};  // any thread may set it
};

class Engine {
 public:
  // `plan` must outlive the engine.
  Engine(const Plan& plan, std::unique_ptr<Executable> executable);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Any thread may make these calls. After Stop the others throw kCancelled.
  void Submit(const std::shared_ptr<Job>& job) { Submit({&job, 1}); }
  // Queues all of them or none, and at once, so that they can share batches.
  void Submit(std::span<const std::shared_ptr<Job>> jobs);
  // Writes a row of logits for each of tokens[first] and those after it, and waits for them.
  void ComputeLogits(std::span<const int32_t> tokens, int32_t first, std::span<float> logits);
  // Runs `task` on the engine's thread between two steps, and waits for it. It should end soon once `stop` is set.
  using Task = std::function<void(Executable&, BlockPool&, const std::atomic<bool>& stop)>;
  void RunAlone(const Task& task);
  // Forgets kept sequences, frees spare blocks, and has the back end give up what it can.
  void Trim();
  // Ends all work with kCancelled, without waiting.
  void Stop() noexcept;

 private:
  struct Entry {
    std::shared_ptr<Job> job;
    Sequence sequence;
    int32_t next_output = 0;  // tokens before this one give none, even if they are read again
    bool ended = false;
    std::optional<Failure> failure;

    // Inside a catch block.
    void Fail() noexcept {
      ended = true;
      failure = Failure::Current();
    }
  };
  struct WaitingTask;

  void Serve() noexcept;
  bool WaitForWork(WaitingTask*& task);
  void Retire();
  void Admit();
  void Resume(Entry& entry);
  Run Prepare(Entry& entry, int32_t count, int32_t outputs);
  void Schedule(bool decoding, int32_t& tokens_left, int32_t& outputs_left);
  void Step();
  bool Execute();
  void Deliver();

  const Plan& plan_;
  const bool causal_;
  std::unique_ptr<Executable> executable_;

  // Only the engine's thread uses these.
  BlockPool pool_;
  PrefixCache cache_;
  Sampler sampler_;
  std::list<Entry> queued_;
  std::list<Entry> running_;
  std::vector<Run> runs_;
  std::vector<Entry*> owners_;  // of the runs

  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Entry> submitted_;
  std::list<WaitingTask*> tasks_;
  std::shared_ptr<Job> lone_job_;  // the only one in the step being executed, whose `abandoned` then stops the step
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace lodger
