// Sampling from the few best values that a device reads back.
#include "runtime/fake_executable.h"
#include "text/grammar/grammar_support.h"

namespace lodger::testing {
namespace {

// As Executable::Best promises.
std::vector<Candidate> BestOfRow(std::span<const float> row, size_t count) {
  std::vector<Candidate> all(row.size());
  for (size_t id = 0; id < row.size(); ++id) all[id] = {row[id], static_cast<int32_t>(id)};
  std::sort(all.begin(), all.end(), RanksBefore);
  while (count < all.size() && all[count].value == all[count - 1].value) ++count;
  all.resize(count);
  return all;
}

TEST(BestValues, GiveTheTokenOfTheWholeRowOrNone) {
  constexpr int32_t kVocabulary = 257;
  const std::array grammars = {grammar::FromRegex("[a-z0-9]*"), grammar::FromRegex("[^a-f]+"),
                               grammar::FromGbnf("root ::= <[256]> | [a-p]")};
  std::mt19937 random(1);
  const auto one_of = [&](std::initializer_list<double> values) { return values.begin()[random() % values.size()]; };
  const auto any_token = [&] { return static_cast<int32_t>(random() % kVocabulary); };
  Sampler sampler;
  Sampler from_best;
  std::map<std::string, int> outcomes;
  for (int round = 0; round < 4000; ++round) {
    std::vector<float> row(kVocabulary);
    const auto levels = static_cast<uint32_t>(one_of({8, 200, 100'000}));  // few make ties
    const double spread = one_of({1, 20, 60});
    const double lowest = one_of({-100, -spread * 0.9, 0});
    for (float& logit : row) logit = static_cast<float>(lowest + spread * static_cast<int>(random() % levels) / levels);
    SamplingOptions options = {.temperature = one_of({0, 0.3, 1, 50}),
                               .top_k = static_cast<int32_t>(one_of({0, 1, 5, 40, 64, 100, 257})),
                               .top_p = one_of({1, 1, 0.9, 0.3}),
                               .min_p = one_of({0, 0, 0.001, 0.1})};
    TokenCounts counts;
    if (round % 2 == 0) {
      options.repeat_penalty = one_of({1, 0.9, 1.3});
      options.presence_penalty = one_of({0, -1, 2});
      options.frequency_penalty = one_of({0.1, -0.1});
      for (int i = 0; i < 30; ++i) counts[any_token()] = static_cast<int32_t>(random() % 3);
    }
    for (int i = 0; i < 6 && round % 3 == 0; ++i) options.logit_bias.emplace_back(any_token(), one_of({-50, 0, 1, 5}));
    std::optional<Constraint> constraint;
    if (round % 5 == 0) constraint.emplace(grammars[random() % 3], std::vector{grammar::kControlToken});
    Constraint* held = constraint ? &*constraint : nullptr;

    const int32_t wanted = BestValuesFor(options, held != nullptr);
    if (wanted == 0) continue;
    const double draw = UniformDraw(1, round);
    const auto token = from_best.SampleBest(BestOfRow(row, wanted), kVocabulary, options, counts, draw, held);
    const bool plain = held == nullptr && counts.empty() && options.logit_bias.empty();
    const bool bounded = options.temperature == 0 || (options.top_k > 0 && options.top_k <= kMaxBest);
    ASSERT_TRUE(token || !plain || !bounded) << round;
    ++outcomes[!token ? "none" : held != nullptr ? "constrained" : !plain ? "adjusted" : bounded ? "plain" : "min-p"];
    if (!token) continue;
    ASSERT_EQ(*token, sampler.Sample(row, options, counts, draw, held)) << round;
  }
  for (const char* outcome : {"none", "constrained", "adjusted", "plain", "min-p"}) {
    EXPECT_GT(outcomes[outcome], 25) << outcome;
  }
}

// Takes the best values at every other token.
class ChoosyJob final : public AwaitedJob {
 public:
  explicit ChoosyJob(int32_t wanted) {
    Continue({wanted}, 1);
    best_values = wanted;
  }
  bool AcceptBest(std::span<const Candidate> best, int32_t /*vocabulary*/, Sampler& /*sampler*/) override {
    if (tokens.size() % 2 == 0) return false;
    Add(best[0].value, 'b');
    return true;
  }
  void Accept(std::span<const float> output, Sampler& /*sampler*/) override { Add(output[0], 'w'); }

  std::string taken;

 private:
  void Add(float digest, char how) {
    EXPECT_EQ(digest, Digest(tokens));
    taken += how;
    if (tokens.size() < 4) tokens.push_back(1);
  }
};

TEST(BestValues, AreAskedForOnlyIfEveryJobOfTheStepCanUseThem) {
  for (const int32_t other : {5, 0}) {
    FakeEngine fake(FakePlan(kDense));
    const std::array jobs = {std::make_shared<ChoosyJob>(1), std::make_shared<ChoosyJob>(other)};
    fake.engine.Submit(std::vector<std::shared_ptr<Job>>(jobs.begin(), jobs.end()));
    ASSERT_EQ(jobs[0]->Wait() + jobs[1]->Wait(), 0);
    EXPECT_EQ(fake.record.best, other);
    EXPECT_EQ(jobs[0]->taken, other > 0 ? "bwbw" : "wwww");
  }
}

}  // namespace
}  // namespace lodger::testing
