#include "runtime/engine.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <utility>

#include "runtime/completion.h"
#include "runtime/stopwatch.h"

namespace lodger {
namespace {

// Spare blocks outlast the gap between a program's calls, but not a person's pause.
constexpr std::chrono::seconds kIdleBeforeFreeing{1};

class LogitsJob final : public Job {
 public:
  explicit LogitsJob(std::span<float> rows) : next_(rows.data()) {}
  void Accept(std::span<const float> logits, Sampler& /*sampler*/) override {
    next_ = std::copy(logits.begin(), logits.end(), next_);
  }
  void End(std::optional<Failure> failure) noexcept override { completion_.Set(std::move(failure)); }
  void Wait() { completion_.Wait(); }

 private:
  float* next_;
  Completion completion_;
};

}  // namespace

struct Engine::WaitingTask {
  const Task& task;
  Completion completion;
  WaitingTask* next = nullptr;
};

Engine::Engine(const Plan& plan, std::unique_ptr<Executable> executable, const EngineLimits& limits, DraftModel draft)
    : plan_(plan),
      budget_(plan, limits.state_bytes),
      max_waiting_(limits.max_waiting),
      executable_(std::move(executable)),
      pool_(plan, *executable_),
      speculator_(plan, *executable_, std::move(draft), stopping_),
      scheduler_(plan, budget_, pool_, speculator_),
      places_(scheduler_.places()) {
  pool_.SetLimit(budget_.limit_bytes());
  thread_ = std::thread([this] { Serve(); });
}

Engine::~Engine() {
  Stop();
  thread_.join();
}

void Engine::Submit(std::span<const std::shared_ptr<Job>> jobs) {
  std::list<Entry> entries;
  size_t replies = 0;
  for (const std::shared_ptr<Job>& job : jobs) {
    // No step could take such a job, so it would never end.
    if (job->tokens.empty() || job->tokens.size() > static_cast<size_t>(plan_.options.context)) {
      Fail(ErrorCode::kInternal, "A job of ", job->tokens.size(), " tokens cannot run in this context.");
    }
    budget_.RequireRoomFor(job->tokens.size(), "The text");
    entries.push_back({job, Sequence(pool_), job->first_output, job->uses_cache && !job->abandoned});
    replies += entries.back().in_queue_bound ? 1 : 0;
  }
  const std::lock_guard lock(mutex_);
  if (stopping_) Failure::Cancelled().Throw();
  if (replies > 0 && unfinished_replies_ + replies > places_ + max_waiting_) {
    Fail(ErrorCode::kBusy, "The model is busy with ", Grouped(unfinished_replies_), " replies, and at most ",
         Grouped(max_waiting_), " may wait. Try again later, or raise \"max_waiting\".");
  }
  unfinished_ += entries.size();
  unfinished_replies_ += replies;
  submitted_.splice(submitted_.end(), entries);
  wake_.notify_one();
}

void Engine::ComputeLogits(std::span<const int32_t> tokens, int32_t first, std::span<float> logits,
                           AdapterUse adapter) {
  const auto job = std::make_shared<LogitsJob>(logits);
  job->tokens.assign(tokens.begin(), tokens.end());
  job->first_output = first;
  job->adapter = adapter;
  Submit(job);
  job->Wait();
}

void Engine::RunAlone(const Task& task) {
  WaitingTask waiting{task};
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) Failure::Cancelled().Throw();
    WaitingTask** end = &tasks_;
    while (*end != nullptr) end = &(*end)->next;
    *end = &waiting;
    wake_.notify_one();
  }
  waiting.completion.Wait();
}

void Engine::WithCache(const std::function<void(Executable&, BlockPool&, PrefixCache&)>& task) {
  RunAlone([&](Executable& executable, BlockPool& pool, const std::atomic<bool>& /*stop*/) {
    pool.SetLimit(budget_.limit_bytes());
    task(executable, pool, scheduler_.cache());
  });
}

void Engine::Trim() {
  RunAlone([this](Executable& executable, BlockPool& pool, const std::atomic<bool>& /*stop*/) {
    scheduler_.ForgetKept();
    pool.FreeSpares();
    executable.Trim();
    if (Drafter* drafter = speculator_.drafter()) drafter->Trim();
  });
}

Activity Engine::activity() {
  const std::lock_guard lock(mutex_);
  return {running_, unfinished_ - running_, pool_.held_bytes(), budget_.limit_bytes(), recomputed_tokens_};
}

void Engine::Stop() noexcept {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  if (lone_job_) lone_job_->abandoned = true;
  wake_.notify_one();
}

void Engine::Serve() noexcept {
  std::fesetenv(FE_DFL_ENV);  // a new thread inherits its creator's rounding mode
  WaitingTask* waiting = nullptr;
  while (WaitForWork(waiting)) {
    // Retiring comes first, so that a turn finds the sequence of the one that was cancelled just before it.
    End(scheduler_.Retire());
    if (waiting != nullptr) RunTask(*waiting);
    scheduler_.Admit();
    Publish({});
    Step();
    End(scheduler_.Retire());
  }
  // Nothing is added once stopping_ is set, so the lists need no lock.
  End(scheduler_.CancelAll());
  while (tasks_ != nullptr) std::exchange(tasks_, tasks_->next)->completion.Set(Failure::Cancelled());
  scheduler_.ForgetKept();
  pool_.FreeSpares();
  if (Drafter* drafter = speculator_.drafter()) drafter->Trim();
}

bool Engine::WaitForWork(WaitingTask*& task) {
  std::unique_lock lock(mutex_);
  lone_job_.reset();
  const auto has_work = [&] { return stopping_ || !scheduler_.idle() || !submitted_.empty() || tasks_ != nullptr; };
  Drafter* drafter = speculator_.drafter();
  const bool has_spares = pool_.HasSpares() || (drafter != nullptr && drafter->pool().HasSpares());
  if (has_spares && !wake_.wait_for(lock, kIdleBeforeFreeing, has_work)) {
    lock.unlock();
    pool_.FreeSpares();
    if (drafter != nullptr) drafter->pool().FreeSpares();
    lock.lock();
  }
  wake_.wait(lock, has_work);
  scheduler_.Add(submitted_);
  if (stopping_) return false;
  task = tasks_;
  if (task != nullptr) tasks_ = task->next;
  return true;
}

void Engine::RunTask(WaitingTask& waiting) noexcept {
  std::optional<Failure> failure;
  pool_.SetLimit(UINT64_MAX);
  try {
    waiting.task(*executable_, pool_, stopping_);
  } catch (...) {
    failure = Failure::Current();
  }
  pool_.SetLimit(budget_.limit_bytes());
  waiting.completion.Set(std::move(failure));
}

void Engine::Publish(const std::list<Entry>& retired) {
  const std::lock_guard lock(mutex_);
  unfinished_ -= retired.size();
  unfinished_replies_ -= std::ranges::count(retired, true, &Entry::in_queue_bound);
  places_ = scheduler_.places();
  running_ = scheduler_.running();
  recomputed_tokens_ = scheduler_.recomputed_tokens();
}

void Engine::End(std::list<Entry> retired) {
  if (retired.empty()) return;
  Publish(retired);
  for (Entry& entry : retired) entry.job->End(std::move(entry.failure));
}

void Engine::Step() {
  const std::span<const Run> runs = scheduler_.FormStep();
  if (runs.empty()) return;
  const Stopwatch watch;
  if (!Execute(runs)) return scheduler_.Undo();
  speculator_.Observe(runs, watch.elapsed_ms());
  scheduler_.Deliver(*executable_);
}

bool Engine::Execute(std::span<const Run> runs) {
  ExecuteOptions options{.stop = &stopping_, .best = scheduler_.BestValues()};
  if (runs.size() == 1) {
    const std::lock_guard lock(mutex_);
    if (stopping_) return false;
    lone_job_ = scheduler_.owners().front()->job;
    options.stop = &lone_job_->abandoned;
  }
  try {
    return executable_->Execute(runs, options);
  } catch (...) {
    for (Entry* entry : scheduler_.owners()) entry->Fail();
    return false;
  }
}

}  // namespace lodger
