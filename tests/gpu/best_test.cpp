// The highest values of each output, found on the device, against sorting all of them.
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

class BestValues : public OnDevice {
 protected:
  static Floats Scores(int size, unsigned seed = 1) {
    std::minstd_rand random(seed);
    Floats scores(size);
    for (float& score : scores) score = static_cast<float>(random()) / 1e8F - 15;
    return scores;
  }

  static void ExpectTheHighest(std::span<const Candidate> got, const Floats& scores, size_t count) {
    ASSERT_GE(got.size(), std::min(count, scores.size()));
    std::vector<Candidate> wanted;
    for (size_t id = 0; id < scores.size(); ++id) {
      if (scores[id] >= got.back().value) wanted.push_back({scores[id], static_cast<int32_t>(id)});
    }
    std::ranges::sort(wanted, RanksBefore);
    ASSERT_EQ(got.size(), wanted.size());
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_EQ(std::pair(got[i].id, got[i].value), std::pair(wanted[i].id, wanted[i].value)) << "place " << i;
    }
  }

  enum Answer : uint8_t { kRequired, kOptional, kForbidden };

  // Each row is one output of a batch.
  void Check(const std::vector<std::pair<Floats, Answer>>& rows, std::initializer_list<int32_t> counts) {
    const int size = static_cast<int>(rows[0].first.size());
    Floats table;
    Tokens tokens;
    for (const auto& [scores, answer] : rows) {
      table.insert(table.end(), scores.begin(), scores.end());
      tokens.push_back(static_cast<int32_t>(tokens.size()));
    }
    const Sketch model([&](Sketch& s) { return s.Table(size, table); });
    const auto outputs = static_cast<int32_t>(rows.size());
    Runner runner(PlanFor(model, *Gpu(), {.context = 64, .max_tokens = outputs, .max_outputs = outputs}), *Gpu());
    Executable& executable = runner.executable();
    for (const int32_t count : counts) {
      ASSERT_TRUE(executable.Execute(runner.Prepare({{count, tokens, outputs}}), {.best = count}));
      for (int32_t i = 0; i < outputs; ++i) {
        SCOPED_TRACE(Concat("the best ", count, " of ", size, " in output ", i));
        const auto& [scores, answer] = rows[i];
        const std::span<const Candidate> best = executable.Best(i);
        EXPECT_TRUE(answer != kForbidden || best.empty());
        if (answer == kRequired || (answer == kOptional && !best.empty())) ExpectTheHighest(best, scores, count);
        const std::span<const float> whole = executable.Output(i);
        EXPECT_TRUE(whole.size() == scores.size() && std::memcmp(whole.data(), scores.data(), whole.size_bytes()) == 0);
      }
    }
  }
};

TEST_F(BestValues, AreFoundInVocabulariesOfAnySize) {
  for (const int size : {1, 5, 75, 257, 5001}) {
    Check({{Scores(size), kRequired}, {Scores(size, 2), kRequired}}, {1, 5, kMaxBest});
  }
  Check({{Scores(262'147), kRequired}}, {40});
}

TEST_F(BestValues, AreFoundWhereverTheyLie) {
  constexpr int kSize = 9001;
  Floats rising = Scores(kSize);
  std::ranges::sort(rising);
  Floats negative = Scores(kSize);
  for (float& score : negative) score = score * 1e30F - 1e32F;
  // Real models favour the first tokens of their vocabulary.
  Floats crowded = Scores(kSize);
  for (int i = 0; i < 300; ++i) crowded[i] += 30;
  Floats strided = Scores(kSize);
  for (int i = 0; i < kSize; i += 256) strided[i] += 30;
  Check({{rising, kRequired}, {negative, kRequired}, {crowded, kRequired}, {strided, kRequired}}, {1, 40});
}

TEST_F(BestValues, IncludeEveryTieOrNone) {
  Floats few = Scores(3000);
  for (const int id : {2999, 0, 1500, 1501, 7}) few[id] = 9;
  Floats zeros(3000, -1);
  zeros[5] = -0.0F;
  zeros[2000] = zeros[2] = 0;
  Check({{few, kRequired}, {Floats(3000, 2), kOptional}, {zeros, kRequired}}, {1, 2});
}

TEST_F(BestValues, AreWithheldFromAnOutputThatIsNotFiniteAndFromNoOther) {
  std::vector<std::pair<Floats, Answer>> rows;
  for (const float odd : {NAN, -NAN, INFINITY, -INFINITY}) {
    const size_t place = 2999 - 450 * rows.size();
    rows.emplace_back(Scores(3000), kForbidden).first[place] = odd;
    rows.emplace_back(Scores(3000, 3), kRequired);
  }
  Check(rows, {1, 20});
}

TEST_F(BestValues, DoNotOutliveTheirBatch) {
  const Sketch model([](Sketch& s) { return s.Input(500); });
  Runner runner(PlanFor(model, *Gpu(), Trial().plan), *Gpu());
  const Tokens tokens = {1, 2};
  runner.Execute({{0, std::span(tokens).first(1), 1}}, {.best = 3});
  const Floats scores = runner.Execute({{0, std::span(tokens).last(1), 1}})[0];
  if (const auto best = runner.executable().Best(0); !best.empty()) ExpectTheHighest(best, scores, 1);
  EXPECT_TRUE(SameBits(scores, Runner(model, *Cpu()).Read(std::span(tokens).last(1))));
}

}  // namespace
}  // namespace lodger::testing
