#include "runtime/engine.h"

#include <algorithm>
#include <cfenv>
#include <chrono>

#include "runtime/completion.h"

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
};

Engine::Engine(const Plan& plan, std::unique_ptr<Executable> executable)
    : plan_(plan),
      causal_(plan.causal()),
      executable_(std::move(executable)),
      pool_(plan, *executable_),
      cache_(pool_, plan.options.context) {
  runs_.reserve(plan.options.max_outputs);
  owners_.reserve(plan.options.max_outputs);
  thread_ = std::thread([this] { Serve(); });
}

Engine::~Engine() {
  Stop();
  thread_.join();
}

void Engine::Submit(std::span<const std::shared_ptr<Job>> jobs) {
  std::list<Entry> entries;
  for (const std::shared_ptr<Job>& job : jobs) {
    // No step could take such a job, so it would never end.
    if (job->tokens.empty() || job->tokens.size() > static_cast<size_t>(plan_.options.context)) {
      Fail(ErrorCode::kInternal, "A job of ", job->tokens.size(), " tokens cannot run in this context.");
    }
    entries.push_back({job, Sequence(pool_), job->first_output});
  }
  const std::lock_guard lock(mutex_);
  if (stopping_) Failure::Cancelled().Throw();
  submitted_.splice(submitted_.end(), entries);
  wake_.notify_one();
}

void Engine::ComputeLogits(std::span<const int32_t> tokens, int32_t first, std::span<float> logits) {
  const auto job = std::make_shared<LogitsJob>(logits);
  job->tokens.assign(tokens.begin(), tokens.end());
  job->first_output = first;
  Submit(job);
  job->Wait();
}

void Engine::RunAlone(const Task& task) {
  WaitingTask waiting{task};
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) Failure::Cancelled().Throw();
    tasks_.push_back(&waiting);
    wake_.notify_one();
  }
  waiting.completion.Wait();
}

void Engine::Trim() {
  RunAlone([this](Executable& executable, BlockPool& pool, const std::atomic<bool>& /*stop*/) {
    cache_.Clear();
    pool.FreeSpares();
    executable.Trim();
  });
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
    Retire();
    if (waiting != nullptr) {
      std::optional<Failure> failure;
      try {
        waiting->task(*executable_, pool_, stopping_);
      } catch (...) {
        failure = Failure::Current();
      }
      waiting->completion.Set(std::move(failure));
    }
    Admit();
    Step();
    Retire();
  }
  // Nothing is added once stopping_ is set, so the lists need no lock.
  running_.splice(running_.end(), queued_);
  for (const Entry& entry : running_) entry.job->End(Failure::Cancelled());
  for (WaitingTask* task : tasks_) task->completion.Set(Failure::Cancelled());
  running_.clear();
  cache_.Clear();
  pool_.FreeSpares();
}

bool Engine::WaitForWork(WaitingTask*& task) {
  std::unique_lock lock(mutex_);
  lone_job_.reset();
  const auto has_work = [&] {
    return stopping_ || !(running_.empty() && queued_.empty() && submitted_.empty() && tasks_.empty());
  };
  if (pool_.HasSpares() && !wake_.wait_for(lock, kIdleBeforeFreeing, has_work)) {
    lock.unlock();
    pool_.FreeSpares();
    lock.lock();
  }
  wake_.wait(lock, has_work);
  queued_.splice(queued_.end(), submitted_);
  if (stopping_) return false;
  task = tasks_.empty() ? nullptr : tasks_.front();
  if (task != nullptr) tasks_.pop_front();
  return true;
}

void Engine::Retire() {
  const auto retire = [&](Entry& entry) {
    if (!entry.ended && !entry.job->abandoned) return false;
    if (!entry.ended) entry.failure = Failure::Cancelled();
    const bool failed = entry.ended && entry.failure;
    if (entry.job->uses_cache && !failed) cache_.Keep(std::move(entry.sequence));
    entry.job->End(std::move(entry.failure));
    return true;
  };
  for (std::list<Entry>* list : {&running_, &queued_}) {
    for (auto entry = list->begin(); entry != list->end();) entry = retire(*entry) ? list->erase(entry) : ++entry;
  }
}

void Engine::Admit() {
  // Each running job must be able to get its next token in every step.
  const auto capacity = static_cast<size_t>(std::min(plan_.options.max_outputs, plan_.options.max_tokens));
  while (!queued_.empty() && running_.size() < capacity) {
    running_.splice(running_.end(), queued_, queued_.begin());
    Entry& entry = running_.back();
    try {
      Resume(entry);
      entry.job->Start(entry.sequence.size());
    } catch (...) {
      entry.Fail();
    }
  }
}

void Engine::Resume(Entry& entry) {
  const Job& job = *entry.job;
  const bool is_long = IsLong(plan_, std::ssize(job.tokens));
  if (!job.uses_cache) {
    entry.sequence = Sequence(pool_, is_long);
    return;
  }
  cache_.Keep(std::move(entry.sequence));
  entry.sequence = cache_.Find(std::span(job.tokens).first(entry.next_output), is_long);
  if (job.checkpoint) entry.sequence.Checkpoint(*job.checkpoint);
}

Run Engine::Prepare(Entry& entry, int32_t count, int32_t outputs) {
  const auto tokens = std::span(entry.job->tokens).subspan(entry.sequence.size(), count);
  Run run;
  try {
    run = entry.sequence.Prepare(tokens, outputs);
  } catch (...) {
    // Kept sequences, and spare blocks of other kinds, give way to live ones.
    cache_.Clear();
    pool_.FreeSpares();
    run = entry.sequence.Prepare(tokens, outputs);
  }
  run.outputs_first = entry.job->only_first;
  run.second_segment = entry.job->second_segment;
  return run;
}

void Engine::Schedule(bool decoding, int32_t& tokens_left, int32_t& outputs_left) {
  for (Entry& entry : running_) {
    const int32_t position = entry.sequence.size();
    const int32_t pending = static_cast<int32_t>(entry.job->tokens.size()) - position;
    if (entry.ended || (pending == 1) != decoding) continue;
    int32_t count = std::min({pending, tokens_left, entry.sequence.LongestRun()});
    int32_t outputs = position == 0 ? 1 : 0;
    if (!entry.job->only_first) {
      const int32_t silent = std::max(0, entry.next_output - position);
      count = std::min(count, silent + outputs_left);
      outputs = std::max(0, count - silent);
    }
    if (count == 0 || outputs > outputs_left || (!causal_ && count < pending)) continue;
    try {
      runs_.push_back(Prepare(entry, count, outputs));
    } catch (...) {
      entry.Fail();
      continue;
    }
    owners_.push_back(&entry);
    tokens_left -= count;
    outputs_left -= outputs;
  }
}

void Engine::Step() {
  runs_.clear();
  owners_.clear();
  int32_t tokens_left = plan_.options.max_tokens;
  int32_t outputs_left = plan_.options.max_outputs;
  Schedule(/*decoding=*/true, tokens_left, outputs_left);
  Schedule(/*decoding=*/false, tokens_left, outputs_left);
  if (runs_.empty()) return;
  if (Execute()) return Deliver();
  for (Entry* entry : owners_) entry->sequence.RollBack(entry->sequence.size());
}

bool Engine::Execute() {
  ExecuteOptions options{&stopping_};
  if (owners_.size() == 1) {
    const std::lock_guard lock(mutex_);
    if (stopping_) return false;
    lone_job_ = owners_.front()->job;
    options.stop = &lone_job_->abandoned;
  }
  try {
    return executable_->Execute(runs_, options);
  } catch (...) {
    for (Entry* entry : owners_) entry->Fail();
    return false;
  }
}

void Engine::Deliver() {
  int32_t output = 0;
  for (size_t i = 0; i < runs_.size(); ++i) {
    Entry& entry = *owners_[i];
    entry.sequence.Commit(runs_[i]);
    try {
      for (int32_t row = 0; row < runs_[i].outputs; ++row) {
        entry.job->Accept(executable_->Output(output + row), sampler_);
      }
      entry.next_output += runs_[i].outputs;
      entry.ended = entry.sequence.tokens().size() == entry.job->tokens.size();
      // Past the length where RoPE changes, all that the sequence has stored is turned by the wrong angles.
      if (IsLong(plan_, std::ssize(entry.job->tokens)) != entry.sequence.is_long()) Resume(entry);
    } catch (...) {
      entry.Fail();
    }
    output += runs_[i].outputs;
  }
}

}  // namespace lodger
