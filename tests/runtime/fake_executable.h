// A back end that computes nothing but checks every block that it is given, and a job that checks every output.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <numeric>
#include <thread>
#include <utility>

#include "runtime/engine.h"
#include "support/testing.h"

namespace lodger::testing {

struct StateMix {
  const char* name;
  bool full;
  int32_t window;
  bool recurrent;
};
inline constexpr StateMix kDense = {"Dense", true, 0, false};
inline constexpr StateMix kWindowOnly = {"WindowOnly", false, 100, false};
inline constexpr StateMix kHybrid = {"Hybrid", true, 0, true};
inline constexpr StateMix kEveryKind = {"EveryKind", true, 65, true};
inline constexpr std::array kMixes = {kDense, kWindowOnly, StateMix{"DenseAndWindow", true, 7, false}, kHybrid,
                                      kEveryKind};

inline constexpr uint64_t kPageBytes = uint64_t{128} * kPageTokens;

inline Plan FakePlan(const StateMix& mix, PlanOptions options = {.context = 4000, .max_tokens = 48, .max_outputs = 4}) {
  Plan plan{options};
  if (mix.full) plan.states.push_back({1, 32});
  if (mix.window > 0) plan.states.push_back({1, 32, mix.window});
  plan.recurrent_floats = mix.recurrent ? 1000 : 0;
  plan.vocabulary = 1000;
  return plan;
}

inline std::vector<int32_t> Counting(int32_t first, size_t count) {
  std::vector<int32_t> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

inline std::vector<int32_t> Joined(std::vector<int32_t> first, const std::vector<int32_t>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A digest stands for a token and all before it. A float holds it exactly.
inline uint32_t NextDigest(uint32_t digest, int32_t token, bool is_long) {
  return (digest * 31 + static_cast<uint32_t>(token) + (is_long ? 2 : 1)) % 1000003;
}

inline float Digest(std::span<const int32_t> tokens, bool is_long = false) {
  uint32_t digest = 0;
  for (const int32_t token : tokens) digest = NextDigest(digest, token, is_long);
  return static_cast<float>(digest);
}

inline void Nap() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

// Its one output is the digest, which it can get only from the state that it is given.
class FakeExecutable final : public Executable {
 public:
  static constexpr int32_t kPoison = -1;  // makes Execute throw

  struct Slot {
    int32_t position = -1;
    uint32_t before = 0;
    uint32_t after = 0;
  };
  using Block = std::array<Slot, kPageTokens>;  // a recurrent one uses the first slot

  struct Record {
    size_t Blocks(StateKind kind) const { return blocks[static_cast<size_t>(kind)].size(); }
    size_t Blocks() const { return blocks[0].size() + blocks[1].size() + blocks[2].size(); }
    uint64_t Bytes() const { return (blocks[0].size() + blocks[1].size()) * kPageBytes + blocks[2].size() * 4000; }

    uint64_t peak_bytes = 0;
    size_t tokens = 0;  // of all steps
    size_t block_limit = 1000;
    std::array<std::map<int32_t, Block>, kStateKinds> blocks;
    int allocations = 0;
    int copies = 0;
    int in_place = 0;  // runs
    int32_t best = 0;  // that the last step asked for
    std::atomic<int> frees{0};
    bool logs = false;
    std::vector<std::vector<size_t>> batches;  // if it logs, the length of each run
    std::vector<int32_t> second_segments;
    std::function<bool()> stops;    // asked at each step; true stops it
    std::atomic<bool> held{false};  // while set, Execute goes on until it is stopped
    std::atomic<int> entered{0};
  };
  FakeExecutable(const Plan& plan, Record& record) : plan_(plan), record_(record), outputs_(plan.options.max_outputs) {}

  void AllocateBlock(StateKind kind, int32_t block) override {
    if (record_.Blocks() >= record_.block_limit) Fail(ErrorCode::kOutOfMemory, "no block");
    EXPECT_TRUE(plan_.Keeps(kind) && Of(kind).try_emplace(block).second);
    ++record_.allocations;
    record_.peak_bytes = std::max(record_.peak_bytes, record_.Bytes());
  }
  void FreeBlock(StateKind kind, int32_t block) noexcept override {
    EXPECT_EQ(Of(kind).erase(block), 1U);
    ++record_.frees;
  }
  void CopyBlock(StateKind kind, int32_t from, int32_t to) override {
    Of(kind).at(to) = Of(kind).at(from);
    ++record_.copies;
  }

  std::string StateLayout() const override { return "fake"; }
  size_t BlockBytes(StateKind /*kind*/) const override { return sizeof(Block); }
  void ReadBlock(StateKind kind, int32_t block, std::span<std::byte> bytes) override {
    std::ranges::copy(std::as_bytes(std::span(Of(kind).at(block))), bytes.begin());
  }
  void WriteBlock(StateKind kind, int32_t block, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(Of(kind).at(block))).begin());
  }
  void ErasePositions(StateKind /*kind*/, int32_t first, std::span<std::byte> bytes) const override {
    std::ranges::fill(bytes.subspan(first * sizeof(Slot)), std::byte{0});
  }
  void LoadAdapter(int32_t /*number*/, const Adapter& /*adapter*/) override {}
  void UnloadAdapter(int32_t /*number*/) noexcept override {}

  bool Execute(std::span<const Run> runs, const ExecuteOptions& options) override {
    ++record_.entered;
    while (record_.held && !*options.stop) Nap();
    const bool stopped = record_.held || (record_.stops && record_.stops());
    if (record_.logs) record_.batches.emplace_back();
    output_count_ = 0;
    record_.best = options.best;
    size_t tokens = 0;
    for (const Run& run : runs) {
      if (record_.logs) record_.batches.back().push_back(run.tokens.size());
      if (record_.logs) record_.second_segments.push_back(run.second_segment);
      tokens += run.tokens.size();
      Write(run, stopped);
    }
    record_.tokens += tokens;
    EXPECT_LE(tokens, static_cast<size_t>(plan_.options.max_tokens));
    return !stopped;
  }
  std::span<const float> Output(int32_t index) const override { return {&outputs_.at(index), 1}; }
  std::span<const Candidate> Best(int32_t index) const override {
    best_ = {outputs_.at(index), 0};
    return {&best_, record_.best > 0 ? 1U : 0U};
  }
  Json Describe() const override { return {}; }

 private:
  std::map<int32_t, Block>& Of(StateKind kind) { return record_.blocks[static_cast<size_t>(kind)]; }

  Block& PageAt(StateKind kind, const Run& run, int32_t position) {
    const std::span<const int32_t> pages = kind == StateKind::kFull ? run.pages : run.window_pages;
    if (position / kPageTokens >= std::ssize(pages)) throw std::runtime_error("too few pages");
    return Of(kind).at(pages[position / kPageTokens]);
  }

  // Checks that all which the run's first token can see belongs to one history, and gives that history's digest.
  uint32_t Read(const Run& run) {
    if (run.position == 0) {
      EXPECT_EQ(run.recurrent_from, kNoBlock);
      return 0;
    }
    std::optional<uint32_t> last;
    bool right = true;
    for (const StateSpec& state : plan_.states) {
      const int32_t first = state.window > 0 ? std::max(0, run.position - state.window + 1) : 0;
      const Slot* page = nullptr;
      uint32_t digest = 0;
      for (int32_t at = first; at < run.position; ++at) {
        if (at == first || at % kPageTokens == 0) page = PageAt(KindOf(state), run, at).data();
        const Slot& slot = page[at % kPageTokens];
        right = right && slot.position == at && (at == first || slot.before == digest);
        digest = slot.after;
      }
      right = right && last.value_or(digest) == digest;
      last = digest;
    }
    if (plan_.Keeps(StateKind::kRecurrent)) {
      const Slot& slot = Of(StateKind::kRecurrent).at(run.recurrent_from)[0];
      right = right && slot.position == run.position && slot.after == last;
    }
    EXPECT_TRUE(right) << "the state before position " << run.position;
    return last.value_or(0);
  }

  // A step that is stopped spoils all that it may.
  void Write(const Run& run, bool spoiled) {
    uint32_t digest = Read(run);
    const auto count = static_cast<int32_t>(run.tokens.size());
    for (int32_t i = 0; i < count; ++i) {
      const int32_t at = run.position + i;
      const Slot slot = {at, digest, NextDigest(digest, run.tokens[i], run.is_long)};
      digest = slot.after;
      for (const StateSpec& state : plan_.states) {
        PageAt(KindOf(state), run, at)[at % kPageTokens] = spoiled ? Slot() : slot;
      }
      const bool wanted = run.outputs_first ? i < run.outputs : i + run.outputs >= count;
      if (wanted) outputs_.at(output_count_++) = static_cast<float>(digest);
    }
    const bool poisoned = std::ranges::count(run.tokens, kPoison) > 0;
    if (plan_.Keeps(StateKind::kRecurrent)) {
      const Slot after = {run.position + count, 0, digest};
      Of(StateKind::kRecurrent).at(run.recurrent_to)[0] = spoiled || poisoned ? Slot() : after;
      record_.in_place += run.recurrent_from == run.recurrent_to ? 1 : 0;
    }
    if (poisoned) throw std::runtime_error("poison");
  }

  const Plan& plan_;
  Record& record_;
  std::vector<float> outputs_;
  size_t output_count_ = 0;
  mutable Candidate best_{};
};

class AwaitedJob : public Job {
 public:
  void Start(int32_t cached_tokens) override { EXPECT_EQ(std::exchange(cached, cached_tokens), -1); }
  void End(std::optional<Failure> failure) noexcept override {
    outcome_ = failure ? static_cast<int>(failure->code) : 0;
  }
  // Gives the error's code, or 0.
  int Wait() const {
    while (outcome_ < 0) Nap();
    return outcome_;
  }

  int32_t cached = -1;

 protected:
  // Sets the job up as a generation does, with a checkpoint `tail` tokens before the end.
  void Continue(std::vector<int32_t> prompt, int32_t tail) {
    tokens = std::move(prompt);
    first_output = static_cast<int32_t>(tokens.size()) - 1;
    uses_cache = true;
    checkpoint = std::max(0, first_output + 1 - tail);
  }

 private:
  std::atomic<int> outcome_{-1};
};

// Adds `length` tokens, and checks each output against its own tokens.
class CheckingJob final : public AwaitedJob {
 public:
  static constexpr int32_t kTail = 8;

  CheckingJob(std::vector<int32_t> prompt, size_t length, int32_t long_after)
      : total_(prompt.size() + length), long_after_(long_after) {
    Continue(std::move(prompt), kTail);
  }
  void Accept(std::span<const float> output, Sampler& /*sampler*/) override {
    EXPECT_EQ(output[0], Digest(tokens, long_after_ > 0 && std::ssize(tokens) > long_after_));
    if (on_output) on_output();
    if (tokens.size() < total_) tokens.push_back(static_cast<int32_t>(output[0]) + seed);
  }

  std::function<void()> on_output;
  int32_t seed = 0;

 private:
  size_t total_;
  int32_t long_after_;
};

using CheckingJobs = std::vector<std::shared_ptr<CheckingJob>>;

struct FakeEngine {
  explicit FakeEngine(Plan given, const EngineLimits& limits = {}, std::optional<Plan> draft = {})
      : plan(std::move(given)),
        draft_plan(std::move(draft)),
        engine(plan, std::make_unique<FakeExecutable>(plan, record), limits, MakeDraftModel()) {}

  DraftModel MakeDraftModel() {
    if (!draft_plan) return {};
    return {&*draft_plan, std::make_unique<FakeExecutable>(*draft_plan, draft_record),
            StateBudget(*draft_plan).BytesFor(draft_plan->options.context)};
  }

  std::shared_ptr<CheckingJob> MakeJob(std::vector<int32_t> prompt, size_t length) const {
    return std::make_shared<CheckingJob>(std::move(prompt), length, plan.long_after);
  }
  std::shared_ptr<CheckingJob> Submit(std::vector<int32_t> prompt, size_t length) {
    auto job = MakeJob(std::move(prompt), length);
    engine.Submit(job);
    return job;
  }
  std::shared_ptr<CheckingJob> Finish(std::vector<int32_t> prompt, size_t length) {
    auto job = Submit(std::move(prompt), length);
    EXPECT_EQ(job->Wait(), 0);
    return job;
  }
  void FinishTogether(const CheckingJobs& jobs) {
    engine.Submit(std::vector<std::shared_ptr<Job>>(jobs.begin(), jobs.end()));
    for (const auto& job : jobs) EXPECT_EQ(job->Wait(), 0);
  }
  // Runs while the engine cannot look or act.
  void Between(const std::function<void()>& act) {
    engine.RunAlone([&](Executable&, BlockPool&, const std::atomic<bool>&) { act(); });
  }
  // Of those that sequences hold.
  size_t BlocksInUse(StateKind kind) {
    size_t count = 0;
    engine.RunAlone([&](Executable&, BlockPool& pool, const std::atomic<bool>&) {
      pool.FreeSpares();
      count = record.Blocks(kind);
    });
    return count;
  }

  const Plan plan;
  const std::optional<Plan> draft_plan;
  FakeExecutable::Record record;
  FakeExecutable::Record draft_record;
  Engine engine;
};

}  // namespace lodger::testing
