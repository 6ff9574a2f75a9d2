// Runs a draft model a few tokens ahead of replies. It has state and a prefix cache of its own, and no thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/guess.h"
#include "runtime/job.h"
#include "runtime/prefix_cache.h"

namespace lodger {

struct DraftModel {
  const Plan* plan = nullptr;  // null for none; it must outlive the engine
  std::unique_ptr<Executable> executable;
  uint64_t state_bytes = UINT64_MAX;
};

class Drafter {
 public:
  // Hopeful, so that a model which could pay is tried.
  static constexpr float kFirstHitRate = 0.85F;

  // What the draft model knows of one reply.
  struct Follower {
    ScoredGuesses<4> scored{{0.3F, 0.5F, 0.75F, 0.95F}, kFirstHitRate};  // by how sure the model is
    std::optional<Sequence> sequence;
    std::optional<Sequence> branch;  // takes the guesses, if the state cannot be sure to go back
    uint64_t begun = 0;
    bool lost = false;  // the reply is beyond its context, its vocabulary or its memory
  };
  struct Task {
    Job* job;
    Follower* follower;
  };

  // `vocabulary` is that of the model which checks the guesses.
  Drafter(DraftModel model, int32_t vocabulary, const std::atomic<bool>& stop);

  BlockPool& pool() { return pool_; }

  // Begins a draft. Gives how many of the job's tokens the model has yet to read, or nothing if it cannot follow.
  std::optional<int32_t> Begin(const Task& task);
  // One step, of at most `most_tokens`. Each task gets a further guess, or is taken out of the list.
  void Extend(std::vector<Task>& tasks, int32_t most_tokens);
  void Release(const Task& task) noexcept;
  void Trim() noexcept;

 private:
  std::optional<Run> Prepare(const Task& task, int32_t room);
  void AddGuess(const Task& task, int32_t output);

  const Plan& plan_;
  const int32_t vocabulary_;
  const std::atomic<bool>& stop_;
  std::unique_ptr<Executable> executable_;
  BlockPool pool_;
  PrefixCache cache_;
  Sampler sampler_;
  Scores scores_;
  std::vector<Candidate> best_;
  std::vector<Run> runs_;
};

}  // namespace lodger
