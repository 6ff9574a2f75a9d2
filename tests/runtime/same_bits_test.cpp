// On the real CPU back end, no kind of state lets the cache, a batch or chunking change an output.
#include "backend/devices.h"
#include "graph/builder.h"
#include "plan/planner.h"
#include "runtime/fake_executable.h"
#include "support/random_weights.h"

namespace lodger::testing {
namespace {

struct GraphChoice {
  const char* name;
  int32_t window;
  bool recurrent;
  int32_t long_after;
};

// A layer of the chosen kind, and then one of full attention, which carries a fault in it to every later output.
class StatefulModel {
 public:
  static constexpr int32_t kWidth = 32;  // also of the vocabulary

  explicit StatefulModel(const GraphChoice& choice) {
    Builder builder(tensors_);
    const Scope top = builder.Top();
    const auto project = [&](Value x, int32_t features = kWidth) {
      return top.Linear(x, NewWeight(features, x.features()), features);
    };
    RopeSpec rope{.head_size = kWidth, .frequencies = {1, 0.3F, 0.1F, 0.01F}};
    if (choice.long_after > 0) rope.long_frequencies = {0.5F, 0.1F, 0.02F, 0.001F};
    const auto attend = [&](Value x, int32_t window) {
      const Value keys = project(x).Rope(rope);
      const Value memory = keys.Remember(project(x), {1, kWidth, window});
      return project(x).Rope(rope).Attend(memory, {1, 1});
    };

    Value x = top.Embed(NewWeight(kWidth, kWidth), kWidth, kWidth).Normalise(1e-5F, kWidth);
    if (choice.recurrent) {
      const Value mixed = top.Convolve(project(x, 3 * kWidth), NewWeight(3 * kWidth, 4), 4);
      const Value decays = project(x, 1);
      const Value strengths = project(x, 1);
      tensors_["rate"] = {"rate", 1, 1, WeightType::kF32, WeightType::kF32, std::as_bytes(std::span(kSlowDecay))};
      x += top.DeltaScan(mixed, decays, strengths, "rate", NewWeight(1, 1), {1, 1, kWidth, kWidth});
    }
    if (choice.window > 0) x += attend(x, choice.window);
    x += attend(x, 0);
    graph_ = builder.Finish(project(x));
    graph_.long_after = choice.long_after;
  }

  struct Loaded {
    Loaded(const Graph& graph, const Backend& backend, int32_t max_tokens, bool cramped)
        : plan(MakePlan(graph, {.context = 512, .max_tokens = max_tokens, .max_outputs = 4},
                        [&](const Step& step) { return backend.Accepts(step); })),
          engine(plan, backend.Compile(plan, progress), {cramped ? StateBudget(plan).BytesFor(512) : UINT64_MAX}) {}

    Progress progress;
    Plan plan;
    Engine engine;
  };
  Loaded Load(int32_t max_tokens, bool cramped = false) const {
    return {graph_, *OpenHostBackend({"cpu", 1, false}), max_tokens, cramped};
  }

 private:
  static constexpr std::array<float, 1> kSlowDecay = {-0.02F};

  std::string NewWeight(int32_t rows, int32_t columns) {
    std::string name = Concat("w", tensors_.size());
    tensors_[name + ".weight"] = weights_.Make(name, WeightType::kF32, rows, columns, 0.3F);
    return name;
  }

  RandomWeights weights_{1};
  TensorSet tensors_;
  Graph graph_;
};

class GreedyJob final : public AwaitedJob {
 public:
  static constexpr size_t kLength = 12;

  explicit GreedyJob(std::vector<int32_t> prompt, size_t length = kLength) : length_(length) {
    Continue(std::move(prompt), 8);
  }
  void Accept(std::span<const float> output, Sampler& /*sampler*/) override {
    rows.emplace_back(output.begin(), output.end());
    if (rows.size() < length_)
      tokens.push_back(static_cast<int32_t>(std::ranges::max_element(output) - output.begin()));
  }

  std::vector<std::vector<float>> rows;

 private:
  size_t length_;
};

TEST(SameBits, FromTheCacheAndInABatchAsFromReadingTheWholeTextAlone) {
  for (const GraphChoice& choice :
       {GraphChoice{"window", 20, false, 0}, {"hybrid", 0, true, 0}, {"long", 0, false, 165}, {"all", 20, true, 165}}) {
    SCOPED_TRACE(choice.name);
    const StatefulModel model(choice);
    StatefulModel::Loaded busy = model.Load(23);
    StatefulModel::Loaded alone = model.Load(256);
    std::mt19937 random(1);
    const auto extended = [&](std::vector<int32_t> tokens, size_t kept, size_t added) {
      tokens.resize(kept);
      while (tokens.size() < kept + added) tokens.push_back(static_cast<int32_t>(random() % StatefulModel::kWidth));
      return tokens;
    };
    const auto run_together = [&](const std::vector<std::vector<int32_t>>& prompts) {
      std::vector<std::shared_ptr<GreedyJob>> jobs(prompts.size());
      for (size_t i = 0; i < jobs.size(); ++i) jobs[i] = std::make_shared<GreedyJob>(prompts[i]);
      busy.engine.Submit(std::vector<std::shared_ptr<Job>>(jobs.begin(), jobs.end()));
      for (const auto& job : jobs) {
        EXPECT_EQ(job->Wait(), 0);
        for (const size_t row : {size_t{0}, GreedyJob::kLength - 1}) {
          const int32_t last = job->first_output + static_cast<int32_t>(row);
          std::vector<float> wanted(StatefulModel::kWidth);
          alone.engine.ComputeLogits(std::span(job->tokens).first(last + 1), last, wanted);
          EXPECT_EQ(job->rows.at(row), wanted) << "position " << last;
        }
      }
      return jobs;
    };

    const std::vector<int32_t> first = run_together({extended({}, 0, 140), extended({}, 0, 30)})[0]->tokens;
    // Repeated, continued, and with the reply rewritten. The last two pass the length at which RoPE changes.
    const auto jobs = run_together({extended(first, 140, 0), extended(first, 151, 9), extended(first, 136, 25)});
    EXPECT_EQ(jobs[0]->cached, choice.recurrent ? 132 : 139);
    EXPECT_EQ(jobs[1]->cached, 151);
    EXPECT_GE(jobs[2]->cached, 132);
    EXPECT_EQ(run_together({extended(jobs[1]->tokens, 171, 5)})[0]->cached, 171);
  }
}

TEST(SameBits, WhenMemoryIsShortAndRepliesAreSetAside) {
  for (const GraphChoice& choice :
       {GraphChoice{"dense", 0, false, 0}, {"window", 20, false, 0}, {"all", 20, true, 165}}) {
    SCOPED_TRACE(choice.name);
    const StatefulModel model(choice);
    StatefulModel::Loaded cramped = model.Load(23, true);
    StatefulModel::Loaded alone = model.Load(256);
    std::vector<std::shared_ptr<GreedyJob>> jobs(4);
    for (int32_t i = 0; i < 4; ++i) jobs[i] = std::make_shared<GreedyJob>(Counting(i, 20), 490);
    cramped.engine.Submit(std::vector<std::shared_ptr<Job>>(jobs.begin(), jobs.end()));
    for (int32_t i = 0; i < 4; ++i) {
      const auto wanted = std::make_shared<GreedyJob>(Counting(i, 20), 490);
      alone.engine.Submit(wanted);
      ASSERT_EQ(wanted->Wait() + jobs[i]->Wait(), 0);
      EXPECT_TRUE(jobs[i]->rows == wanted->rows) << i;
    }
    EXPECT_GT(cramped.engine.activity().recomputed_tokens, 0U);
  }
}

}  // namespace
}  // namespace lodger::testing
