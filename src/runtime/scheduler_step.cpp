// The calls of Scheduler that form a step and hand out its results.

#include <algorithm>
#include <utility>

#include "runtime/scheduler.h"

namespace lodger {
namespace {

// Then it goes first, so that a stream of short prompts leaves a long one a quarter of the steps.
constexpr int32_t kMostStepsPassedOver = 3;
constexpr int32_t kDecodingRank = -1;
constexpr int32_t kOverdueRank = 0;

}  // namespace

// Next tokens come first, then prompts by how soon they give somebody a token, then other jobs as they came.
void Scheduler::Rank() noexcept {
  ranked_.clear();
  Entry* oldest_reader = nullptr;
  for (Entry& entry : running_) {
    if (Entry* leader = entry.leader; leader != nullptr && leader->rank != kDecodingRank) {
      leader->rank = std::min(leader->rank, std::max(1, entry.awaited - leader->sequence.size()));
    }
    if (entry.ended || !entry.has_state) continue;
    entry.rank = entry.job->uses_cache ? entry.pending() : INT32_MAX;
    if (entry.decoding()) entry.rank = kDecodingRank;
    if (oldest_reader == nullptr && entry.rank != kDecodingRank) oldest_reader = &entry;
    ranked_.push_back(&entry);
  }
  const auto passes = [&](const Entry* entry) { return entry->rank > 0 && entry->rank < oldest_reader->rank; };
  const bool passed_over = oldest_reader != nullptr && std::ranges::any_of(ranked_, passes);
  oldest_passed_over_ = passed_over ? oldest_passed_over_ + 1 : 0;
  if (passed_over && oldest_passed_over_ > kMostStepsPassedOver) {
    oldest_reader->rank = kOverdueRank;
    oldest_passed_over_ = 0;
  }
  std::ranges::sort(ranked_, {}, [](const Entry* entry) { return std::pair(entry->rank, entry->arrival); });
}

std::span<const Run> Scheduler::FormStep() noexcept {
  runs_.clear();
  owners_.clear();
  Rank();
  Speculate();
  Room room = {plan_.options.max_tokens, plan_.options.max_outputs};
  int32_t streams = 0;
  double state_work = 0;
  double prompt_work = 0;
  bool paced = false;  // a reply is in the step, and each further token delays it
  for (Entry* entry : ranked_) {
    if (!entry->running || entry->ended) continue;
    const int32_t position = entry->sequence.size();
    const bool decoding = entry->rank == kDecodingRank;
    int32_t most = INT32_MAX;
    if (paced && !decoding) {
      const double left = pace_.Allowance(streams, state_work) - prompt_work;
      if (left <= 0) break;
      most = pace_.Chunk(left, position, plan_.options.max_tokens - room.tokens);
    }
    const int32_t count = AddRun(*entry, most, room);
    if (count == 0) continue;
    paced = paced || entry->job->uses_cache;
    if (decoding) {
      ++streams;
      state_work += pace_.StateWork(position);
    } else {
      prompt_work += count * pace_.TokenWork(position);
      if (count == most) break;
    }
  }
  return runs_;
}

int32_t Scheduler::AddRun(Entry& entry, int32_t most, Room& room) noexcept {
  const Job& job = *entry.job;
  int32_t count = std::min({entry.pending(), most, room.tokens, entry.sequence.LongestRun()});
  int32_t outputs = entry.next_output == 0 ? 1 : 0;
  if (!job.only_first) {
    const int32_t silent = std::max(0, entry.next_output - entry.sequence.size());
    count = std::min(count, silent + room.outputs);
    outputs = std::max(0, count - silent);
  }
  if (count == 0 || outputs > room.outputs || (!causal_ && count < entry.pending())) return 0;
  std::optional<Run> run = PrepareDraft(entry);
  if (!run) run = Prepare(entry, count, outputs);
  if (!run) return 0;
  run->outputs_first = job.only_first;
  run->second_segment = job.second_segment;
  runs_.push_back(*run);
  owners_.push_back(&entry);
  room.tokens -= static_cast<int32_t>(run->tokens.size());
  room.outputs -= run->outputs;
  return count;
}

// Whether it is the budget or the system that refuses, kept sequences give way first, and then the youngest jobs.
std::optional<Run> Scheduler::Prepare(Entry& entry, int32_t count, int32_t outputs) noexcept {
  while (entry.running) {
    try {
      return entry.sequence.Prepare(std::span(entry.job->tokens).subspan(entry.sequence.size(), count), outputs);
    } catch (...) {
      const bool for_memory = Failure::Current().code == ErrorCode::kOutOfMemory;
      if (for_memory && cache_.GiveWay()) continue;
      if (!for_memory || running_.size() == 1) {
        entry.Fail();
        break;
      }
      SetYoungestAside();
    }
  }
  return std::nullopt;
}

void Scheduler::Undo() noexcept {
  for (Entry* entry : owners_) entry->sequence.RollBack(entry->sequence.size());
}

int32_t Scheduler::BestValues() const {
  int32_t most = 0;
  for (size_t i = 0; i < runs_.size(); ++i) {
    if (runs_[i].outputs == 0) continue;
    if (owners_[i]->job->best_values == 0) return 0;
    most = std::max(most, owners_[i]->job->best_values);
  }
  return most;
}

void Scheduler::Hand(const Executable& executable, int32_t output, Job& job) {
  if (job.best_values > 0) {
    const std::span<const Candidate> best = executable.Best(output);
    if (!best.empty() && job.AcceptBest(best, plan_.vocabulary, sampler_)) return;
  }
  job.Accept(executable.Output(output), sampler_);
}

void Scheduler::TakeOutputs(const Executable& executable, int32_t first, const Run& run, Entry& entry) {
  entry.sequence.Commit(run);
  recomputed_tokens_ += std::max(0, std::min(entry.reached, entry.sequence.size()) - run.position);
  entry.rereads = std::max(0, entry.rereads - static_cast<int32_t>(run.tokens.size()));
  for (int32_t row = 0; row < run.outputs; ++row) Hand(executable, first + row, *entry.job);
  entry.next_output += run.outputs;
  entry.ended = entry.pending() == 0;
}

void Scheduler::Deliver(const Executable& executable) noexcept {
  int32_t output = 0;
  for (size_t i = 0; i < runs_.size(); ++i) {
    Entry& entry = *owners_[i];
    const Run& run = runs_[i];
    try {
      if (entry.draft.guesses.empty()) {
        TakeOutputs(executable, output, run, entry);
      } else {
        CheckDraft(executable, output, run, entry);
      }
    } catch (...) {
      entry.Fail();
    }
    output += run.outputs;
    // Past the length where RoPE changes, all that the sequence has stored is turned by the wrong angles.
    if (!entry.ended && IsLong(plan_, std::ssize(entry.job->tokens)) != entry.sequence.is_long()) {
      GiveUpState(entry);
      entry.reached = 0;
    }
  }
}

}  // namespace lodger
