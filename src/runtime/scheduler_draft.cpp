// The calls of Scheduler that put drafts in a step and check them.

#include <algorithm>

#include "runtime/scheduler.h"

namespace lodger {

int32_t Scheduler::MostGuesses(const Entry& entry) const {
  const Job& job = *entry.job;
  // Somebody is waiting for the first token, and would not thank us for more.
  if (entry.next_output == job.first_output) return 0;
  int32_t longest = std::min(job.speculates_to, budget_.longest());
  if (plan_.long_after > 0 && !entry.sequence.is_long()) longest = std::min(longest, plan_.long_after);
  const int32_t rows = std::min(Speculator::kMostRows, entry.sequence.LongestRun());
  return std::max(0, std::min(longest - static_cast<int32_t>(job.tokens.size()), rows - entry.pending()));
}

void Scheduler::Speculate() noexcept {
  for (Entry* entry : ranked_) entry->draft.guesses.clear();
  // A prompt makes sure use of all the rows that a step can spare.
  if (!std::ranges::all_of(ranked_, &Entry::decoding)) return;
  members_.clear();
  int32_t spare_tokens = plan_.options.max_tokens;
  for (const Entry* entry : ranked_) spare_tokens -= entry->pending();
  const int32_t room = std::min(spare_tokens, plan_.options.max_outputs - static_cast<int32_t>(ranked_.size()));
  for (Entry* entry : ranked_) {
    const Speculator::Member member = {entry->job.get(), &entry->draft, entry->pending(),
                                       std::min(room, MostGuesses(*entry))};
    try {
      if (member.most > 0) speculator_.GuessFromText(member);
      members_.push_back(member);
    } catch (...) {
      entry->Fail();
    }
  }
  if (members_.empty() || room <= 0) return;
  try {
    speculator_.GuessByModel(members_);
  } catch (...) {
    for (Entry* entry : ranked_) {
      if (!entry->ended && MostGuesses(*entry) > 0) entry->Fail();
    }
  }
  speculator_.Choose(members_, room);
}

// A draft may have the memory of kept sequences, but not that of a running one.
std::optional<Run> Scheduler::PrepareDraft(Entry& entry) noexcept {
  std::vector<Guess>& guesses = entry.draft.guesses;
  while (!guesses.empty()) {
    try {
      entry.drafted.assign(entry.job->tokens.begin() + entry.sequence.size(), entry.job->tokens.end());
      for (const Guess& guess : guesses) entry.drafted.push_back(guess.token);
      return entry.sequence.Prepare(entry.drafted, static_cast<int32_t>(guesses.size()) + 1);
    } catch (...) {
      if (Failure::Current().code != ErrorCode::kOutOfMemory || cache_.empty() || !cache_.GiveWay()) guesses.clear();
    }
  }
  return std::nullopt;
}

// The job samples each output as it would without a draft. The next one is its own only if the guess was its token.
void Scheduler::CheckDraft(const Executable& executable, int32_t output, const Run& run, Entry& entry) {
  Job& job = *entry.job;
  const std::vector<Guess>& guesses = entry.draft.guesses;
  const int32_t sure = entry.pending();
  job.drafted_tokens += static_cast<int32_t>(guesses.size());
  int32_t right = 0;
  for (;; ++right, ++job.accepted_tokens) {
    Hand(executable, output + right, job);
    entry.ended = ++entry.next_output == std::ssize(job.tokens);
    if (entry.ended || right == std::ssize(guesses) || job.tokens.back() != guesses[right].token) break;
  }
  entry.sequence.CommitFirst(run, sure + right);
  entry.rereads = std::max(0, entry.pending() - 1);
}

}  // namespace lodger
