// Attention and the store before it. Keys and values are exact in both kinds of cache, unless they are normed or
// turned.
#include "backend/reference/reference.h"
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

struct Heads {
  std::string name;
  int queries;
  StateSpec state;
  KvType kv = KvType::kF16;
};

// Scores spread over a few units, so that neither one position nor the mean of all would do.
Sketch Attending(int queries, const StateSpec& state, float sharpness = 4) {
  return Sketch([&](Sketch& s) {
    const int features = state.heads * state.head_size;
    const Value memory = s.Input(features).Remember(s.Input(features), state);
    const float scale = sharpness / std::sqrt(static_cast<float>(state.head_size));
    return s.Input(queries * state.head_size).Attend(memory, {queries, scale});
  });
}

using HeadShapes = OnDeviceWith<Heads>;

TEST_P(HeadShapes, AttendAsTheReferenceDoes) {
  Trial trial = {{{{0, 3}}, {{0, 1}}, {{0, 67, 9}}, {{0, 1}}, {{1, 6, 1}, {0, 1}}, {{2, 18}, {1, 1}, {0, 3, 0}}}};
  trial.plan.kv = GetParam().kv;
  EXPECT_TRUE(Matches(Attending(GetParam().queries, GetParam().state), kFloatsOnly, trial));
}

INSTANTIATE_TEST_SUITE_P(, HeadShapes,
                         ::testing::Values(Heads{"Grouped", 6, {2, 64}}, Heads{"Tiny", 3, {3, 2}},
                                           Heads{"Odd", 5, {1, 27}}, Heads{"ManyShare", 26, {1, 8}},
                                           Heads{"Wide", 2, {1, 144}}, Heads{"Widest", 2, {1, 512}},
                                           Heads{"WindowOfOne", 2, {2, 16, 1}}, Heads{"Window", 7, {1, 24, 5}},
                                           Heads{"Quantised", 4, {2, 96}, KvType::kQ8_0},
                                           Heads{"QuantisedWindow", 1, {1, 32, 64}, KvType::kQ8_0},
                                           Heads{"QuantisedWide", 2, {1, 256}, KvType::kQ8_0}),
                         ByName());

using Attention = OnDevice;

// The lengths end just before, on and just after the edges of pages, and short sequences share batches with long ones.
TEST_F(Attention, IsSplitOverALongContextHoweverLargeTheDevice) {
  const Script script = {{{0, 510, 0}}, {{0, 1}},         {{0, 1}},      {{0, 1}},         {{0, 512, 1}},
                         {{0, 1}},      {{0, 512, 0}},    {{0, 512, 0}}, {{1, 2}, {0, 3}}, {{0, 1}},
                         {{0, 17}},     {{1, 1}, {0, 1}}, {{1, 1}}};
  const Trial trial = {script, {.context = 4096, .max_tokens = 512}};
  for (const auto& [units, window] : {std::pair{1U, 0}, {132U, 0}, {16U, 700}}) {
    info_.compute_units = units;
    EXPECT_TRUE(Matches(Attending(2, {1, 8, window}), kFloatsOnly, trial)) << units << " units, window " << window;
  }
}

// A float holds a score of 200 to within 8e-6, which becomes the error of its share.
TEST_F(Attention, TakesScoresWhoseExponentialsOverflow) {
  const Trial trial = {{{{0, 96, 9}}, {{0, 96, 0}}, {{0, 1}}, {{0, 2}}}};
  EXPECT_TRUE(Matches(Attending(2, {1, 16}, 64), 5 * kFloatsOnly, trial));
}

// A batch's work is judged by its deepest run. Here that one wants no output, so it costs nothing.
TEST_F(Attention, DeepInAPromptGoesInShortSubmissionsAndCanBeStoppedBetweenThem) {
  constexpr int32_t kDepth = 1 << 21;
  info_.compute_units = 8;  // a large GPU takes more at once
  const Sketch model = Attending(8, {1, 32});
  const Tokens tokens = RandomTokens(40);
  const Tokens deep_pages(kDepth / kPageTokens + 1, 1);
  const auto play = [&](const Backend& backend, std::atomic<bool>* stop) {
    Runner runner(PlanFor(model, backend, {.context = 2 * kDepth, .max_tokens = 64}), backend);
    std::vector<lodger::Run> runs = runner.Prepare({{0, tokens, 40}});
    runner.executable().AllocateBlock(StateKind::kFull, 1);
    runs.push_back({std::span(tokens).first(1), kDepth, deep_pages, 0});
    if (stop != nullptr) {
      watch_.counts = {};
      watch_.before_submitting = [&] { *stop = true; };
      EXPECT_FALSE(runner.executable().Execute(runs, {.stop = stop}));
      EXPECT_EQ(watch_.counts.submissions, 1U);
    }
    EXPECT_TRUE(runner.executable().Execute(runs, {}));
    return runner.Outputs(0, 40);
  };
  std::atomic<bool> stop = false;
  const Floats got = play(*Gpu(), &stop);
  EXPECT_GE(watch_.counts.submissions, 4U);
  EXPECT_TRUE(EachRowIsWithin(kFloatsOnly, got, play(*MakeReferenceBackend(), nullptr), {Chunks({40})}));
}

TEST_F(Attention, SeesAWholeTextInAnEncoder) {
  const Trial trial = {.script = {{{0, 150}}, {{1, 1}}, {{2, 5}, {3, 70, 1}, {4, 2}}},
                       .adjust = [](Runner::Part& part) { part.outputs_first = true; }};
  EXPECT_TRUE(Matches(Attending(2, {.heads = 2, .head_size = 12, .causal = false}), kFloatsOnly, trial));
}

TEST_F(Attention, StoresKeysThatAreNormedAndTurned) {
  for (const auto& [size, kv] : {std::pair{10, KvType::kF16}, {256, KvType::kF16}, {96, KvType::kQ8_0}}) {
    const RopeSpec rope = {.head_size = size, .frequencies = {1, 0.3F, 0.1F, 0.01F}, .magnitude = 1.1F};
    const Sketch model([&rope](Sketch& s) {
      const int head = rope.head_size;
      const Value queries = s.RmsNorm(s.Input(4 * head), "q", head).Rope(rope);
      const Value keys = s.RmsNorm(s.Input(2 * head), "k", head).Rope(rope);
      const Value memory = keys.Remember(s.Input(2 * head).Normalise(Sketch::kEpsilon, head), {2, head});
      return queries.Attend(memory, {4, 1 / std::sqrt(static_cast<float>(head))});
    });
    Trial trial = {{{{0, 3}}, {{0, 1}}, {{1, 9}, {0, 2}}}};
    if (kv == KvType::kF16) {
      EXPECT_TRUE(Matches(model, kThroughHalves, trial)) << "heads of " << size;
      continue;
    }
    // Devices choose a block's scale each in their own way, so what counts is the distance from a finer cache.
    const Floats finer = Play(model, *MakeReferenceBackend(), trial);
    trial.plan.kv = kv;
    EXPECT_LT(RelativeError(Play(model, *Gpu(), trial), finer),
              1.25 * RelativeError(Play(model, *Cpu(), trial), finer));
  }
}

TEST_F(Attention, StoresTheLargestHalfForAValueBeyondIt) {
  const Sketch model([](Sketch& s) {
    return s.Input(4).Attend(s.Input(4).Remember(s.Table(4, {1e6F, -1e6F, 65504, 1}), {1, 4}), {1, 1});
  });
  const Floats got = Play(model, *Gpu(), {Chunks({1})});
  EXPECT_LT(RelativeError(got, {65504, -65504, 65504, 1}), kFloatsOnly);
}

TEST_F(Attention, DoesNotHideAKeyOrValueThatIsNotANumber) {
  Floats spoilt(32, 1);
  spoilt.back() = NAN;
  for (const bool in_key : {false, true}) {
    const Sketch model([&](Sketch& s) {
      const Value good = s.Input(32);
      const Value bad = s.Table(32, spoilt);
      return s.Input(32).Attend(in_key ? bad.Remember(good, {1, 32}) : good.Remember(bad, {1, 32}), {1, 1});
    });
    for (const KvType kv : {KvType::kF16, KvType::kQ8_0}) {
      for (const int tokens : {1, 20}) {
        EXPECT_TRUE(std::isnan(Play(model, *Gpu(), {Chunks({tokens}), {.kv = kv, .context = 64}}).back()))
            << (in_key ? "key, " : "value, ") << FormatOf(StorageOf(kv)).name << ", " << tokens << " tokens";
      }
    }
  }
}

}  // namespace
}  // namespace lodger::testing
