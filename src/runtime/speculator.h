// Guesses the next tokens of replies, and chooses how many of them a step should check.
//
// A guess is only ever compared with the token that the reply samples for itself, so nothing here can change an answer.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/drafter.h"
#include "runtime/lookup.h"
#include "runtime/step_cost.h"

namespace lodger {

// What speculation keeps for one reply.
struct Draft {
  std::vector<Guess> guesses;  // for the step being formed
  Lookup lookup;
  ScoredGuesses<2> forced{{0.9F, 0.6F}, 0};  // the last of a forced text often merges with what follows
  Drafter::Follower follower;
};

class Speculator {
 public:
  // Of one reply's rows in a step.
  static constexpr int32_t kMostRows = 16;

  // A job that decodes in the step.
  struct Member {
    Job* job;
    Draft* draft;
    int32_t unread;  // of its tokens; more than 1 if its state had to go back before a draft
    int32_t most;    // guesses that it can take
  };

  Speculator(const Plan& plan, const Executable& executable, DraftModel model, const std::atomic<bool>& stop);

  // The calls for a step, in order. The first two fill the members' guesses, and the third cuts them to `room` in all.
  void GuessFromText(const Member& member);
  void GuessByModel(std::span<const Member> members);
  void Choose(std::span<const Member> members, int32_t room) noexcept;
  // For every step that was executed.
  void Observe(std::span<const Run> runs, double milliseconds);

  void Release(Job& job, Draft& draft) noexcept;
  Drafter* drafter() { return drafter_ ? &*drafter_ : nullptr; }

 private:
  struct Offer {
    double chance;   // that the guess and those before it are right
    double rereads;  // the tokens that it adds, on average, to those that recurrent state has to read again
    size_t member;
    size_t index;
  };

  StepLoad LoadOf(std::span<const Member> members, bool with_rereads) const;
  size_t Consider(const Member& member, std::span<const Guess> guesses);
  bool WantsModel(const Member& member, double plain, double per_guess);
  void RunModel(std::span<const Member> members);

  const int32_t vocabulary_;
  const bool is_recurrent_;
  StepCost cost_;
  std::optional<Drafter> drafter_;
  double model_share_ = 0;  // the cost of a draft model's step, by that of the model's

  std::vector<int32_t> tokens_;
  std::vector<Guess> found_;
  std::vector<Drafter::Task> tasks_;
  std::vector<Offer> offers_;  // has room for every member's
};

}  // namespace lodger
