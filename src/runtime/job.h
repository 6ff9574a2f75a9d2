// What the engine is asked to do.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/adapter_use.h"
#include "runtime/failure.h"
#include "runtime/sampler.h"

namespace lodger {

// The work on one sequence. It is done when all its tokens have been run. The engine's thread makes the virtual calls,
// so a job must hold no reference that keeps its model alive.
class Job {
 public:
  virtual ~Job() = default;

  // Called at most once: the work begins, and this many of its tokens need not be run.
  virtual void Start(int32_t /*cached_tokens*/) {}
  // Takes the output of each position from `first_output` on, once and in order. If the plan is causal, it may add to
  // `tokens`.
  virtual void Accept(std::span<const float> output, Sampler& sampler) = 0;
  // Comes before Accept where the back end gives an output's best values, and takes its place unless it is false.
  virtual bool AcceptBest(std::span<const Candidate> /*best*/, int32_t /*vocabulary*/, Sampler& /*sampler*/) {
    return false;
  }
  // The last call, however the job ended.
  virtual void End(std::optional<Failure> failure) noexcept = 0;

  // For speculation, which checks every guess against the token that Accept adds. None of these may change the job.
  // How many of `guesses` it could go on with.
  virtual size_t CountAllowed(std::span<const int32_t> guesses) { return guesses.size(); }
  // The likely tokens of a text that it has to go on with.
  virtual std::vector<int32_t> Forced() { return {}; }
  // The token that it would add at `position`, if a draft model's best values were its own.
  virtual int32_t Foresee(std::span<const Candidate> best, int32_t /*position*/, Sampler& /*sampler*/) {
    return best.front().id;
  }

  std::vector<int32_t> tokens;  // at least one, and never more than the context
  AdapterUse adapter;
  int32_t first_output = 0;
  int32_t best_values = 0;             // that AcceptBest wants; 0 if it needs whole outputs
  bool only_first = false;             // no token but the first gives an output
  int32_t second_segment = INT32_MAX;  // see Run
  bool uses_cache = false;             // it is a reply: it shares state, and somebody waits for each of its tokens
  std::optional<int32_t> checkpoint;   // how many of its tokens a later job is likely to begin with
  bool asks = false;                   // a user's message ends at the checkpoint
  std::optional<int32_t> opening;      // how many of its tokens are the system prompt
  std::atomic<bool> abandoned{false};  // any thread may set it

  // A reply that adds at most one token for each output may set this, to the most tokens that it can come to have.
  int32_t speculates_to = 0;
  std::atomic<int32_t> drafted_tokens{0};  // any thread may read these two
  std::atomic<int32_t> accepted_tokens{0};
};

}  // namespace lodger
