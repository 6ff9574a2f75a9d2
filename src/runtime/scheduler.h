// Decides which jobs run, from what state, and which of their tokens make each step. It has no thread and no lock.
//
// Jobs stay in their order of arrival: the running ones, then those that wait. Only the youngest is ever set aside, so
// the oldest can have all the memory, and every job becomes the oldest in time.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "runtime/job.h"
#include "runtime/pace.h"
#include "runtime/prefix_cache.h"
#include "runtime/speculator.h"
#include "runtime/state_budget.h"

namespace lodger {

class Scheduler {
 public:
  struct Entry {
    std::shared_ptr<Job> job;
    Sequence sequence;
    int32_t next_output = 0;  // tokens before this one give none, even if they are read again
    bool in_queue_bound = false;

    bool running = false;
    bool has_state = false;   // `sequence` is the one that it goes on from
    Entry* leader = nullptr;  // an older job that is reading the same tokens
    int32_t awaited = 0;      // of the leader's tokens
    bool started = false;
    uint64_t begun = 0;   // by the cache's time
    int32_t reached = 0;  // the most tokens that it had when it was set aside
    int32_t rank = 0;     // in the step being formed, lowest first
    uint64_t arrival = 0;

    Draft draft;
    std::vector<int32_t> drafted;  // the tokens of a run that ends in guesses
    int32_t rereads = 0;           // pending tokens that recurrent state forgot along with a wrong guess

    bool ended = false;
    std::optional<Failure> failure;

    int32_t pending() const { return static_cast<int32_t>(job->tokens.size()) - sequence.size(); }
    bool decoding() const { return pending() == 1 + rereads; }
    void Fail() noexcept;  // inside a catch block
  };

  Scheduler(const Plan& plan, const StateBudget& budget, BlockPool& pool, Speculator& speculator);

  bool idle() const { return running_.empty() && queued_.empty(); }
  size_t running() const { return running_.size(); }
  // How many jobs can run at once: fewer than a step could take while memory holds one back.
  size_t places() const { return short_of_memory_ && !queued_.empty() ? running_.size() : capacity_; }
  uint64_t recomputed_tokens() const { return recomputed_tokens_; }

  void Add(std::list<Entry>& entries) noexcept;
  // Takes out the jobs that have ended or been abandoned. The caller tells them so.
  std::list<Entry> Retire() noexcept;
  std::list<Entry> CancelAll() noexcept;
  void Admit() noexcept;
  PrefixCache& cache() { return cache_; }
  void ForgetKept() noexcept { cache_.Clear(); }

  // Unless the step is empty, Deliver must follow, or Undo if it was not executed to its end.
  std::span<const Run> FormStep() noexcept;
  std::span<Entry* const> owners() const { return owners_; }  // of the runs
  int32_t BestValues() const;                                 // for ExecuteOptions::best
  void Deliver(const Executable& executable) noexcept;
  void Undo() noexcept;

 private:
  struct Room {
    int32_t tokens;
    int32_t outputs;
  };

  // Admission and memory, in scheduler_admit.cpp.
  uint64_t BytesWantedBy(const Entry& entry) const;
  bool AllFit() noexcept;
  void FindState(Entry& entry);
  void ChooseLeader(Entry& entry);
  void GiveUpState(Entry& entry) noexcept;
  void SetYoungestAside() noexcept;

  // Steps, in scheduler_step.cpp.
  void Rank() noexcept;
  int32_t AddRun(Entry& entry, int32_t most, Room& room) noexcept;
  std::optional<Run> Prepare(Entry& entry, int32_t count, int32_t outputs) noexcept;
  void Hand(const Executable& executable, int32_t output, Job& job);
  void TakeOutputs(const Executable& executable, int32_t first, const Run& run, Entry& entry);

  // Speculation, in scheduler_draft.cpp.
  int32_t MostGuesses(const Entry& entry) const;
  void Speculate() noexcept;
  std::optional<Run> PrepareDraft(Entry& entry) noexcept;
  void CheckDraft(const Executable& executable, int32_t output, const Run& run, Entry& entry);

  const Plan& plan_;
  const StateBudget budget_;
  const Pace pace_;
  const bool causal_;
  const size_t capacity_;
  BlockPool& pool_;
  Speculator& speculator_;
  PrefixCache cache_;
  Sampler sampler_;

  std::list<Entry> running_;
  std::list<Entry> queued_;
  uint64_t arrivals_ = 0;
  uint64_t recomputed_tokens_ = 0;
  bool short_of_memory_ = false;
  // Once a job has been set aside none is admitted until one ends, or two could undo each other's work for ever.
  bool awaits_an_end_ = false;
  int32_t oldest_passed_over_ = 0;  // steps in a row

  // Each has room for every running job.
  std::vector<const Sequence*> sharable_;
  std::vector<Entry*> ranked_;
  std::vector<Speculator::Member> members_;
  std::vector<Run> runs_;
  std::vector<Entry*> owners_;
};

}  // namespace lodger
