#include "runtime/speculator.h"

#include <algorithm>
#include <tuple>

namespace lodger {
namespace {

// A draft must promise this much, since both its chances and its cost are estimates.
constexpr double kLeastGain = 1.03;
// Where steps are not timed, their fixed costs are likely to be large, and a draft model's size says little.
constexpr double kMostUntimedShare = 0.25;
// For a draft model that found no room on the model's GPU. It is about the ratio of their memories' speeds.
constexpr double kSlownessOfTheHost = 8;
// A draft model catches up with a reply only if this many further tokens would repay that.
constexpr double kTokensToRepay = 512;
// While it rests, this share of its bad record is forgiven at each step, so it is tried again when the text has moved
// on.
constexpr float kForgiven = 0.002F;
// In a step of several replies, it reads no more than this beyond a token for each.
constexpr int32_t kCatchUpBesideOthers = 32;

double ExpectedHits(std::span<const Guess> guesses) {
  double chance = 1;
  double hits = 0;
  for (const Guess& guess : guesses) hits += chance *= guess.chance;
  return hits;
}

double ChanceOfAll(std::span<const Guess> guesses) {
  double chance = 1;
  for (const Guess& guess : guesses) chance *= guess.chance;
  return chance;
}

int32_t NextPosition(const Job& job) { return static_cast<int32_t>(job.tokens.size()); }

}  // namespace

Speculator::Speculator(const Plan& plan, const Executable& executable, DraftModel model, const std::atomic<bool>& stop)
    : vocabulary_(plan.vocabulary),
      is_recurrent_(plan.Keeps(StateKind::kRecurrent)),
      cost_(plan, /*on_host=*/!executable.Counts()) {
  offers_.reserve(size_t{kMostRows} * std::min(plan.options.max_outputs, plan.options.max_tokens));
  if (model.plan == nullptr) return;
  const auto bytes_of = [](const Plan& of) { return static_cast<double>(MemoryNeedsOf(of).streamed_weight_bytes + 1); };
  model_share_ = bytes_of(*model.plan) / bytes_of(plan);
  if (executable.Counts() && !model.executable->Counts()) {
    model_share_ *= kSlownessOfTheHost;
  } else if (!cost_.is_timed()) {
    model_share_ = std::min(model_share_, kMostUntimedShare);
  }
  drafter_.emplace(std::move(model), vocabulary_, stop);
}

void Speculator::Release(Job& job, Draft& draft) noexcept {
  if (drafter_) drafter_->Release({&job, &draft.follower});
}

void Speculator::Observe(std::span<const Run> runs, double milliseconds) {
  StepLoad load;
  for (const Run& run : runs) cost_.AddRun(load, run.position, static_cast<int32_t>(run.tokens.size()), run.outputs);
  cost_.Observe(load, milliseconds);
}

StepLoad Speculator::LoadOf(std::span<const Member> members, bool with_rereads) const {
  StepLoad load;
  for (const Member& member : members) {
    const int32_t rows = with_rereads ? member.unread : 1;
    cost_.AddRun(load, NextPosition(*member.job) - rows, rows, 1);
  }
  return load;
}

// Takes those of `guesses` that the reply could have, if they promise more than the ones it has. Gives their number.
size_t Speculator::Consider(const Member& member, std::span<const Guess> guesses) {
  tokens_.clear();
  for (const Guess& guess : guesses) {
    if (guess.token >= vocabulary_ || std::ssize(tokens_) == member.most) break;
    tokens_.push_back(guess.token);
  }
  guesses = guesses.first(member.job->CountAllowed(tokens_));
  std::vector<Guess>& held = member.draft->guesses;
  if (ExpectedHits(guesses) > ExpectedHits(held)) held.assign(guesses.begin(), guesses.end());
  return guesses.size();
}

void Speculator::GuessFromText(const Member& member) {
  Job& job = *member.job;
  Draft& draft = *member.draft;
  draft.lookup.Read(job.tokens, job.first_output + 1);
  draft.lookup.Continue(job.tokens, member.most, found_);
  Consider(member, found_);

  draft.forced.Restart(job.tokens);
  const std::vector<int32_t> forced = job.Forced();
  for (size_t i = 0; i < forced.size(); ++i) draft.forced.Add(forced[i], i + 1 < forced.size() ? 0 : 1);
  Consider(member, draft.forced.guesses());
}

// `plain` is the cost of a reply's token without a draft, and `per_guess` that of making and checking a guess.
bool Speculator::WantsModel(const Member& member, double plain, double per_guess) {
  Drafter::Follower& follower = member.draft->follower;
  const std::optional<int32_t> unread = drafter_->Begin({member.job, &follower});
  if (!unread) return false;
  HitRate& rate = follower.scored.overall();
  const double saving = rate.value() * plain - per_guess;
  const double catching_up = (*unread - 1) * model_share_ / cost_.free_rows();
  if (saving * kTokensToRepay <= catching_up) {
    rate.MoveTowards(Drafter::kFirstHitRate, kForgiven);
    return false;
  }
  // What the text gives is free.
  return ExpectedHits(member.draft->guesses) < rate.value();
}

void Speculator::GuessByModel(std::span<const Member> members) {
  if (!drafter_) return;
  try {
    RunModel(members);
  } catch (const Error& error) {
    Fail(error.code(), "In the draft model: ", error.what());
  }
}

// Adds a guess to each draft for as long as that raises the tokens that the step is expected to give for its cost.
void Speculator::RunModel(std::span<const Member> members) {
  const auto count = static_cast<int32_t>(members.size());
  const int32_t position = NextPosition(*members.front().job);
  StepLoad load = LoadOf(members, /*with_rereads=*/false);
  const double plain = cost_.Of(load);
  StepLoad with_one_each = load;
  cost_.AddRows(with_one_each, position, count, count);
  const double per_guess = (cost_.Of(with_one_each) - plain + model_share_ * plain) / count;
  tasks_.clear();
  for (const Member& member : members) {
    if (member.most > 0 && WantsModel(member, plain / count, per_guess)) {
      tasks_.push_back({member.job, &member.draft->follower});
    }
  }

  double tokens = count;
  double drafting = 0;
  while (!tasks_.empty()) {
    drafter_->Extend(tasks_, count == 1 ? INT32_MAX : count + kCatchUpBesideOthers);
    drafting += model_share_ * plain;
    double next_hits = 0;
    std::erase_if(tasks_, [&](const Drafter::Task& task) {
      const Member& member = *std::ranges::find(members, task.job, &Member::job);
      const std::span<const Guess> guesses = task.follower->scored.guesses();
      const auto allowed = static_cast<int32_t>(Consider(member, guesses));
      if (allowed < std::ssize(guesses)) return true;
      tokens += ChanceOfAll(guesses);
      cost_.AddRows(load, position, 1, 1);
      if (allowed == member.most) return true;
      next_hits += ChanceOfAll(guesses) * task.follower->scored.overall().value();
      return false;
    });
    const double rows_cost = cost_.OfFurtherRow(load, position) * static_cast<double>(tasks_.size());
    if (next_hits * (cost_.Of(load) + drafting) <= tokens * (rows_cost + model_share_ * plain)) break;
  }
}

// The likeliest guesses go first, whosever they are, and the step takes as many as give the most tokens for its cost.
void Speculator::Choose(std::span<const Member> members, int32_t room) noexcept {
  offers_.clear();
  for (size_t member = 0; member < members.size(); ++member) {
    const std::vector<Guess>& guesses = members[member].draft->guesses;
    double before = 1;
    for (size_t index = 0; index < guesses.size(); ++index) {
      const double chance = before * guesses[index].chance;
      const double read = members[member].unread + static_cast<double>(index);
      offers_.push_back({chance, is_recurrent_ ? (before - chance) * read : 0, member, index});
      before = chance;
    }
  }
  if (offers_.empty()) return;
  std::ranges::sort(offers_, {},
                    [](const Offer& offer) { return std::tuple(-offer.chance, offer.index, offer.member); });

  const StepLoad plain = LoadOf(members, /*with_rereads=*/false);
  const double reread_cost = cost_.OfFurtherRow(plain, NextPosition(*members.front().job));
  StepLoad load = LoadOf(members, /*with_rereads=*/true);
  // Tokens that are read again in this step were counted when their draft was chosen.
  double other_costs = cost_.Of(plain) - cost_.Of(load);
  auto tokens = static_cast<double>(members.size());
  double best_rate = kLeastGain * tokens / cost_.Of(plain);
  size_t taken = 0;
  for (size_t i = 0; i < std::min<size_t>(offers_.size(), room); ++i) {
    cost_.AddRows(load, NextPosition(*members[offers_[i].member].job), 1, 1);
    tokens += offers_[i].chance;
    other_costs += offers_[i].rereads * reread_cost;
    if (const double rate = tokens / (cost_.Of(load) + other_costs); rate > best_rate) {
      best_rate = rate;
      taken = i + 1;
    }
  }
  for (const Offer& offer : std::span(offers_).subspan(taken)) members[offer.member].draft->guesses.pop_back();
}

}  // namespace lodger
