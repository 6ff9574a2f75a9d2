#include "runtime/drafter.h"

#include <algorithm>
#include <limits>

#include "base/exact_math.h"

namespace lodger {
namespace {

// A guess is sampled from this many of the best tokens. That it leaves the rest out makes no answer less exact.
constexpr int32_t kGuessedFrom = 32;

Sequence& GrowingSequence(Drafter::Follower& follower) {
  return follower.branch ? *follower.branch : *follower.sequence;
}

// Forgets the guesses that were wrong, and keeps at most `limit` tokens.
void ForgetWrongGuesses(const Drafter::Task& task, int32_t limit) noexcept {
  task.follower->branch.reset();
  Sequence& sequence = *task.follower->sequence;
  limit = std::min(limit, CommonPrefix(sequence.tokens(), task.job->tokens));
  if (limit < sequence.size()) sequence.RollBack(limit);
}

size_t SurenessOf(int32_t token, std::span<const Candidate> best) {
  constexpr std::array kLeastShares = {0.3, 0.6, 0.9};
  double own = 0;
  double total = 0;
  for (const Candidate& candidate : best) {
    const double weight = exact::Exp(static_cast<double>(candidate.value) - best.front().value);
    total += weight;
    if (candidate.id == token) own = weight;
  }
  return static_cast<size_t>(std::ranges::count_if(kLeastShares, [&](double share) { return own >= share * total; }));
}

}  // namespace

Drafter::Drafter(DraftModel model, int32_t vocabulary, const std::atomic<bool>& stop)
    : plan_(*model.plan),
      vocabulary_(vocabulary),
      stop_(stop),
      executable_(std::move(model.executable)),
      pool_(plan_, *executable_),
      cache_(pool_, plan_.options.context) {
  pool_.SetLimit(model.state_bytes);
}

std::optional<int32_t> Drafter::Begin(const Task& task) {
  Follower& follower = *task.follower;
  const std::span<const int32_t> tokens = task.job->tokens;
  const auto size = static_cast<int32_t>(tokens.size());
  follower.scored.Restart(tokens);
  if (follower.lost) return std::nullopt;
  const bool is_long = IsLong(plan_, size);
  if (follower.sequence && follower.sequence->is_long() != is_long) Release(task);
  if (!follower.sequence) {
    follower.sequence = cache_.Find(tokens.first(size - 1), is_long);
    follower.begun = cache_.time();
    if (task.job->checkpoint) follower.sequence->Checkpoint(*task.job->checkpoint);
  }
  ForgetWrongGuesses(task, size - 1);
  return size - follower.sequence->size();
}

void Drafter::Release(const Task& task) noexcept {
  Follower& follower = *task.follower;
  if (!follower.sequence) return;
  ForgetWrongGuesses(task, INT32_MAX);
  cache_.Keep(std::move(*follower.sequence), task.job->checkpoint.value_or(task.job->first_output), follower.begun);
  follower.sequence.reset();
}

void Drafter::Trim() noexcept {
  cache_.Clear();
  pool_.FreeSpares();
  executable_->Trim();
}

std::optional<Run> Drafter::Prepare(const Task& task, int32_t room) {
  Follower& follower = *task.follower;
  const std::span<const Guess> guesses = follower.scored.guesses();
  if (!guesses.empty() && !follower.branch && follower.sequence->NeedsCheckpoints()) {
    follower.branch = follower.sequence->Fork(INT32_MAX);
  }
  Sequence& sequence = GrowingSequence(follower);
  const std::span<const int32_t> unread = guesses.empty()
                                              ? std::span<const int32_t>(task.job->tokens).subspan(sequence.size())
                                              : std::span(&guesses.back().token, 1);
  const auto tokens = unread.first(std::min<size_t>(unread.size(), std::min(room, sequence.LongestRun())));
  bool possible =
      sequence.size() + std::ssize(unread) <= plan_.options.context && std::ranges::max(tokens) < plan_.vocabulary;
  while (possible) {
    try {
      return sequence.Prepare(tokens, tokens.size() == unread.size() ? 1 : 0);
    } catch (...) {
      if (Failure::Current().code != ErrorCode::kOutOfMemory) throw;
      possible = cache_.GiveWay();
    }
  }
  follower.lost = true;
  Release(task);
  return std::nullopt;
}

void Drafter::Extend(std::vector<Task>& tasks, int32_t most_tokens) {
  runs_.clear();
  runs_.reserve(tasks.size());
  int32_t room = std::min(most_tokens, plan_.options.max_tokens);
  for (const Task task : tasks) {
    if (room == 0 || std::ssize(runs_) == plan_.options.max_outputs) break;
    const std::optional<Run> run = Prepare(task, room);
    if (!run) continue;
    room -= static_cast<int32_t>(run->tokens.size());
    tasks[runs_.size()] = task;
    runs_.push_back(*run);
  }
  tasks.resize(runs_.size());
  if (tasks.empty()) return;
  if (!executable_->Execute(runs_, {.stop = &stop_, .best = kGuessedFrom})) Failure::Cancelled().Throw();
  for (size_t i = 0; i < tasks.size(); ++i) GrowingSequence(*tasks[i].follower).Commit(runs_[i]);
  int32_t outputs = 0;
  for (size_t i = 0; i < runs_.size(); ++i) {
    if (runs_[i].outputs == 0) continue;
    AddGuess(tasks[i], outputs);
    tasks[outputs++] = tasks[i];
  }
  tasks.resize(outputs);
}

void Drafter::AddGuess(const Task& task, int32_t output) {
  const std::span<const Candidate> given = executable_->Best(output);
  best_.assign(given.begin(), given.end());
  if (best_.empty()) {
    const std::span<const float> row = executable_->Output(output);
    scores_.Scan(row.first(std::min<size_t>(row.size(), vocabulary_)));
    scores_.Top(kGuessedFrom, best_, std::numeric_limits<float>::lowest());
  }
  ScoredGuesses<4>& scored = task.follower->scored;
  const auto position = static_cast<int32_t>(task.job->tokens.size() + scored.guesses().size());
  const int32_t token = task.job->Foresee(best_, position, sampler_);
  scored.Add(token, SurenessOf(token, best_));
}

}  // namespace lodger
