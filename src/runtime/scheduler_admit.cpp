// The calls of Scheduler that start jobs, find their state, set them aside and end them.

#include <algorithm>
#include <utility>

#include "runtime/scheduler.h"

namespace lodger {
namespace {

// Reading fewer tokens than this twice costs less than waiting a step for them.
constexpr int32_t kWorthWaitingFor = 16;

// The tokens that it may take from another sequence: the next one has to give an output.
std::span<const int32_t> SkippableTokens(const Scheduler::Entry& entry) {
  return std::span(entry.job->tokens).first(entry.next_output);
}

}  // namespace

void Scheduler::Entry::Fail() noexcept {
  ended = true;
  failure = Failure::Current();
  sequence.RollBack(0);
}

Scheduler::Scheduler(const Plan& plan, const StateBudget& budget, BlockPool& pool, Speculator& speculator)
    : plan_(plan),
      budget_(budget),
      pace_(plan),
      causal_(plan.causal()),
      // Each running job must be able to get its next token in every step.
      capacity_(std::min(plan.options.max_outputs, plan.options.max_tokens)),
      pool_(pool),
      speculator_(speculator),
      cache_(pool, plan.options.context) {
  sharable_.reserve(capacity_);
  ranked_.reserve(capacity_);
  members_.reserve(capacity_);
  runs_.reserve(capacity_);
  owners_.reserve(capacity_);
}

void Scheduler::Add(std::list<Entry>& entries) noexcept {
  for (Entry& entry : entries) entry.arrival = ++arrivals_;
  queued_.splice(queued_.end(), entries);
}

std::list<Scheduler::Entry> Scheduler::Retire() noexcept {
  std::list<Entry> retired;
  for (std::list<Entry>* list : {&running_, &queued_}) {
    for (auto next = list->begin(); next != list->end();) {
      const auto entry = next++;
      if (!entry->ended && !entry->job->abandoned) continue;
      if (!entry->ended) entry->failure = Failure::Cancelled();
      // One that was never admitted leaves no more room than there was.
      if (entry->running || entry == list->begin()) awaits_an_end_ = false;
      GiveUpState(*entry);
      retired.splice(retired.end(), *list, entry);
    }
  }
  return retired;
}

std::list<Scheduler::Entry> Scheduler::CancelAll() noexcept {
  for (std::list<Entry>* list : {&running_, &queued_}) {
    for (Entry& entry : *list) entry.job->abandoned = true;
  }
  return Retire();
}

void Scheduler::GiveUpState(Entry& entry) noexcept {
  const Job& job = *entry.job;
  speculator_.Release(*entry.job, entry.draft);
  entry.rereads = 0;
  entry.has_state = false;
  entry.leader = nullptr;
  if (!job.uses_cache || !entry.running) return entry.sequence.RollBack(0);
  cache_.Keep(std::move(entry.sequence), job.checkpoint.value_or(job.first_output), entry.begun);
  for (Entry& other : running_) {
    if (other.leader == &entry) other.leader = nullptr;
  }
}

void Scheduler::SetYoungestAside() noexcept {
  Entry& entry = running_.back();
  if (const auto owner = std::ranges::find(owners_, &entry); owner != owners_.end()) {
    runs_.erase(runs_.begin() + (owner - owners_.begin()));
    owners_.erase(owner);
  }
  entry.reached = std::max(entry.reached, entry.sequence.size());
  // The cache takes from its end only what the others need, so it may well find most of its state again.
  GiveUpState(entry);
  entry.running = false;
  queued_.splice(queued_.begin(), running_, std::prev(running_.end()));
  short_of_memory_ = awaits_an_end_ = true;
}

// A reply is given room for a page more, so that it is not admitted only to be set aside.
uint64_t Scheduler::BytesWantedBy(const Entry& entry) const {
  const uint64_t tokens = entry.job->tokens.size() + (entry.job->uses_cache ? kPageTokens : 0);
  return budget_.BytesFor(std::min<uint64_t>(tokens, budget_.longest()));
}

// With shared blocks counted once, and without the kept sequences, which give way.
bool Scheduler::AllFit() noexcept {
  pool_.BeginCount();
  uint64_t total = 0;
  for (const Entry& entry : running_) {
    const Sequence::Holding holding = entry.sequence.Count();
    const uint64_t lent = entry.leader != nullptr ? entry.awaited / kPageTokens * pool_.BytesOf(StateKind::kFull) : 0;
    const uint64_t wanted = BytesWantedBy(entry);
    total += holding.uncounted_bytes + wanted - std::min(wanted, holding.bytes + lent);
  }
  return total <= budget_.limit_bytes();
}

void Scheduler::Admit() noexcept {
  const auto attempt = [](Entry& entry, const auto& act) {
    try {
      if (!entry.ended) act();
    } catch (...) {
      entry.Fail();
    }
  };
  uint64_t unshared_bytes = 0;
  for (Entry& entry : running_) {
    const bool follows = entry.leader != nullptr && entry.leader->sequence.size() < entry.awaited;
    if (!entry.has_state && !follows) attempt(entry, [&] { FindState(entry); });
    unshared_bytes += BytesWantedBy(entry);
  }

  short_of_memory_ = awaits_an_end_;
  while (!queued_.empty() && running_.size() < capacity_ && !short_of_memory_) {
    running_.splice(running_.end(), queued_, queued_.begin());
    Entry& entry = running_.back();
    attempt(entry, [&] { FindState(entry); });
    unshared_bytes += BytesWantedBy(entry);
    entry.running = running_.size() == 1 || unshared_bytes <= budget_.limit_bytes() || AllFit();
    if (entry.running) continue;
    GiveUpState(entry);
    queued_.splice(queued_.begin(), running_, std::prev(running_.end()));
    short_of_memory_ = true;
  }

  for (Entry& entry : running_) {
    if (!entry.has_state || std::exchange(entry.started, true)) continue;
    entry.begun = cache_.time();
    attempt(entry, [&] { entry.job->Start(entry.sequence.size()); });
  }
}

void Scheduler::FindState(Entry& entry) {
  const Job& job = *entry.job;
  const bool is_long = IsLong(plan_, std::ssize(job.tokens));
  entry.leader = nullptr;
  if (!job.uses_cache) {
    entry.sequence = Sequence(pool_, is_long, job.adapter);
    entry.has_state = true;
    return;
  }
  sharable_.clear();
  for (const Entry& other : running_) {
    if (other.has_state && other.job->uses_cache) sharable_.push_back(&other.sequence);
  }
  entry.sequence = cache_.Find(SkippableTokens(entry), is_long, sharable_, job.adapter);
  ChooseLeader(entry);
  if (entry.leader != nullptr) return entry.sequence.RollBack(0);
  if (job.opening) entry.sequence.Checkpoint(*job.opening, Landmark::kOpening);
  if (job.checkpoint) entry.sequence.Checkpoint(*job.checkpoint, job.asks ? Landmark::kQuestion : Landmark::kNone);
  entry.has_state = true;
}

void Scheduler::ChooseLeader(Entry& entry) {
  const int32_t least = entry.sequence.size() + kWorthWaitingFor;
  Entry* best = nullptr;
  int32_t most = least - 1;
  for (Entry& older : running_) {
    if (&older == &entry) break;
    if (!older.has_state || older.ended || !older.job->uses_cache) continue;
    if (older.decoding() || !older.sequence.ComputesLike(entry.sequence)) continue;
    const int32_t common = CommonPrefix(older.job->tokens, SkippableTokens(entry));
    if (common <= std::max(most, older.sequence.size())) continue;
    best = &older;
    most = common;
  }
  if (best == nullptr) return;
  entry.awaited = best->sequence.PrepareToForkNear(most);
  if (entry.awaited >= least) entry.leader = best;
}

}  // namespace lodger
