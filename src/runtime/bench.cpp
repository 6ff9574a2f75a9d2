#include "runtime/bench.h"

#include <algorithm>
#include <limits>

#include "base/option_reader.h"
#include "runtime/stopwatch.h"

namespace lodger {
namespace {

constexpr int32_t kMaxRepeat = 1000;
constexpr int32_t kWarmUpSteps = 4;

// One half of the benchmark.
struct Measurement {
  std::vector<double> seconds;         // of each repeat
  std::vector<double> step_seconds;    // of each step of the plan, over all repeats
  std::optional<DeviceCounts> counts;  // of all repeats

  void AddCounts(const std::optional<DeviceCounts>& before, const std::optional<DeviceCounts>& after) {
    if (!before || !after) return;
    DeviceCounts& sum = counts ? *counts : counts.emplace();
    for (const auto field : {&DeviceCounts::submissions, &DeviceCounts::dispatches, &DeviceCounts::allocations,
                             &DeviceCounts::bytes_read_back}) {
      sum.*field += (*after).*field - (*before).*field;
    }
  }

  double MedianSeconds() const {
    std::vector<double> sorted = seconds;
    std::sort(sorted.begin(), sorted.end());
    return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
  }
};

class Bench {
 public:
  Bench(const BenchOptions& options, const Plan& plan, Executable& executable, const std::atomic<bool>& stop,
        Progress& progress)
      : options_(options), plan_(plan), executable_(executable), stop_(stop), progress_(progress) {
    ids_.resize(options.depth + std::max(options.prompt, options.generate + options.parallel));
    for (size_t i = 0; i < ids_.size(); ++i) {
      ids_[i] = static_cast<int32_t>(UniformDraw(0, static_cast<int32_t>(i)) * plan.vocabulary);
    }
    total_work_ = options.depth + (options.repeat + 1.0) * options.prompt +
                  (WarmUpSteps() + 1.0 * options.repeat * options.generate) * StepWork();
  }

  void Measure(BlockPool& pool, Measurement& prompt, Measurement& generation) {
    const bool is_long = IsLong(plan_, options_.depth + std::max(options_.prompt, options_.generate));
    sequences_.emplace_back(pool, is_long, options_.adapter).Checkpoint(options_.depth);
    ReadPrompt(options_.depth, {});
    if (options_.prompt > 0) Repeat(prompt, &Bench::ReadPrompt, options_.prompt, options_.prompt);
    if (options_.generate == 0) return;
    sequences_.reserve(options_.parallel);
    for (int32_t i = 1; i < options_.parallel; ++i) {
      sequences_.emplace_back(sequences_.front().Fork(options_.depth)).Unshare();
    }
    Repeat(generation, &Bench::Generate, WarmUpSteps(), options_.generate);
  }

 private:
  using Work = void (Bench::*)(int32_t count, std::span<double> step_seconds);

  int32_t WarmUpSteps() const { return std::min(options_.generate, kWarmUpSteps); }
  // For progress only: a decoding step takes about as long as this many tokens of a prompt.
  double StepWork() const { return 4.0 + options_.parallel; }

  void Repeat(Measurement& measurement, Work work, int32_t warm_up_count, int32_t count) {
    if (options_.steps) measurement.step_seconds.resize(plan_.steps.size());
    (this->*work)(warm_up_count, {});
    for (int32_t i = 0; i < options_.repeat; ++i) {
      RollBack();
      const std::optional<DeviceCounts> before = executable_.Counts();
      const Stopwatch watch;
      (this->*work)(count, measurement.step_seconds);
      measurement.seconds.push_back(watch.elapsed_ms() / 1000);
      measurement.AddCounts(before, executable_.Counts());
    }
    RollBack();
  }

  void RollBack() {
    for (Sequence& sequence : sequences_) sequence.RollBack(options_.depth);
  }

  void ReadPrompt(int32_t count, std::span<double> step_seconds) {
    Sequence& sequence = sequences_.front();
    for (int32_t left = count; left > 0;) {
      const int32_t chunk = std::min(left, plan_.options.max_tokens);
      left -= chunk;
      runs_.assign(1, sequence.Prepare(std::span(ids_).subspan(sequence.size(), chunk), left == 0 ? 1 : 0));
      Execute(step_seconds, chunk);
    }
  }

  void Generate(int32_t count, std::span<double> step_seconds) {
    for (int32_t step = 0; step < count; ++step) {
      runs_.clear();
      for (Sequence& sequence : sequences_) {
        runs_.push_back(sequence.Prepare(std::span(ids_).subspan(sequence.size() + runs_.size(), 1), 1));
      }
      Execute(step_seconds, StepWork());
    }
  }

  void Execute(std::span<double> step_seconds, double work) {
    if (!executable_.Execute(runs_, {&stop_, step_seconds, /*best=*/1})) Failure::Cancelled().Throw();
    // As in greedy generation, a device that cannot tell the best token has to hand over the whole row.
    for (int32_t i = 0; i < std::ssize(runs_) && runs_[i].outputs > 0; ++i) {
      if (executable_.Best(i).empty()) executable_.Output(i);
    }
    for (size_t i = 0; i < runs_.size(); ++i) sequences_[i].Commit(runs_[i]);
    work_done_ += work;
    progress_.Report(work_done_ / total_work_);
  }

  const BenchOptions& options_;
  const Plan& plan_;
  Executable& executable_;
  const std::atomic<bool>& stop_;
  Progress& progress_;
  std::vector<int32_t> ids_;
  std::vector<Sequence> sequences_;
  std::vector<Run> runs_;
  double total_work_ = 0;
  double work_done_ = 0;
};

Json DescribeSteps(const BenchOptions& options, const Plan& plan, const Measurement& prompt,
                   const Measurement& generation) {
  std::vector<std::string> labels;
  labels.reserve(plan.steps.size());
  for (const Step& step : plan.steps) labels.push_back(LabelOf(step));
  const auto mean_ms = [&](const std::string& label, const Measurement& measurement, double rounds) -> Json {
    if (measurement.step_seconds.empty()) return nullptr;
    double seconds = 0;
    for (size_t i = 0; i < labels.size(); ++i) seconds += labels[i] == label ? measurement.step_seconds[i] : 0;
    return seconds * 1000 / rounds;
  };
  Json::Array steps;
  for (auto label = labels.begin(); label != labels.end(); ++label) {
    if (std::find(labels.begin(), label, *label) != label) continue;
    steps.emplace_back(
        Json::Object{{"step", *label},
                     {"prompt_ms", mean_ms(*label, prompt, options.repeat)},
                     {"generate_ms", mean_ms(*label, generation, 1.0 * options.repeat * options.generate)}});
  }
  return steps;
}

// What the steps of one repeat read.
double GenerationBytes(const BenchOptions& options, const Plan& plan) {
  const int32_t window = plan.window();
  const MemoryNeeds needs = MemoryNeedsOf(plan);
  double state_bytes = 0;
  for (int32_t seen = options.depth + 1; seen <= options.depth + options.generate; ++seen) {
    state_bytes += static_cast<double>(needs.state_bytes_per_token * seen + needs.recurrent_bytes +
                                       needs.window_bytes_per_token * std::min(seen, window));
  }
  return static_cast<double>(needs.streamed_weight_bytes) * options.generate + state_bytes * options.parallel;
}

Json DescribeCounts(const BenchOptions& options, const std::optional<DeviceCounts>& counts) {
  if (!counts) return nullptr;
  const auto each = [&](uint64_t total) { return static_cast<double>(total) / options.repeat / options.generate; };
  return Json::Object{{"submissions", each(counts->submissions)},
                      {"dispatches", each(counts->dispatches)},
                      {"dispatches_per_layer", each(counts->dispatches) / std::max(options.gpu_layers, 1)},
                      {"allocations", each(counts->allocations)},
                      {"bytes_read_back", each(counts->bytes_read_back)}};
}

}  // namespace

BenchOptions BenchOptions::Parse(const Json& options, const PlanOptions& plan) {
  constexpr int32_t kMaxCount = std::numeric_limits<int32_t>::max();
  OptionReader reader(options, "The benchmark's options");
  BenchOptions result;
  const auto read = [&](std::string_view key, int32_t& value, int32_t low, int32_t high) {
    value = static_cast<int32_t>(reader.Integer(key, low, high).value_or(value));
  };
  read("prompt", result.prompt, 0, kMaxCount);
  read("generate", result.generate, 0, kMaxCount);
  read("depth", result.depth, 0, kMaxCount);
  read("parallel", result.parallel, 1, std::min(plan.max_outputs, plan.max_tokens));
  read("repeat", result.repeat, 1, kMaxRepeat);
  result.steps = reader.Bool("steps").value_or(false);
  reader.RefuseOthers();
  if (result.prompt == 0 && result.generate == 0) {
    Fail(ErrorCode::kInvalidArgument, "\"prompt\" and \"generate\" are both 0, so there is nothing to measure.");
  }
  if (result.parallel > 1 && result.generate == 0) {
    Fail(ErrorCode::kInvalidArgument, "\"parallel\" applies to generation, but \"generate\" is 0.");
  }
  if (const int64_t needed = int64_t{result.depth} + std::max(result.prompt, result.generate); needed > plan.context) {
    Fail(ErrorCode::kContextFull, "The benchmark needs a context of ", Grouped(needed),
         " tokens, but the context holds ", Grouped(plan.context), ". Raise the context, or measure fewer tokens.");
  }
  return result;
}

Json RunBench(const BenchOptions& options, const Plan& plan, Engine& engine, Progress& progress) {
  if (!plan.causal() && (options.generate > 0 || options.depth > 0)) {
    Fail(ErrorCode::kInvalidArgument,
         "This model reads each text whole and generates nothing. Set \"generate\" and \"depth\" to 0.");
  }
  Measurement prompt;
  Measurement generation;
  progress.Report(0);
  engine.RunAlone([&](Executable& executable, BlockPool& pool, const std::atomic<bool>& stop) {
    Bench(options, plan, executable, stop, progress).Measure(pool, prompt, generation);
  });
  const auto per_second = [](double amount, const Measurement& measurement) {
    return measurement.seconds.empty() ? Json() : Json(amount / measurement.MedianSeconds());
  };
  Json result = Json::Object{
      {"prompt_tokens_per_second", per_second(options.prompt, prompt)},
      {"generate_tokens_per_second", per_second(1.0 * options.generate * options.parallel, generation)},
      {"generate_gigabytes_per_second", per_second(GenerationBytes(options, plan) / 1e9, generation)},
      {"generate_bandwidth_share",
       options.bandwidth ? per_second(GenerationBytes(options, plan) / *options.bandwidth, generation) : Json()},
      {"generate_counts", DescribeCounts(options, generation.counts)},
      {"prompt", options.prompt},
      {"generate", options.generate},
      {"depth", options.depth},
      {"parallel", options.parallel},
      {"repeat", options.repeat},
  };
  if (options.steps) result.Set("steps", DescribeSteps(options, plan, prompt, generation));
  return result;
}

}  // namespace lodger
