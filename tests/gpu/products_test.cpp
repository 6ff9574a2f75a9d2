// Matrix products in every format and on every path. Their inputs are exact in int8, so only floats are rounded.
#include "gpu/on_device.h"

namespace lodger::testing {
namespace {

using enum WeightType;
using gpu::Kernel;

constexpr int kRaggedRows = 150;     // two tiles and a part of a panel
constexpr int kPastStaging = 21760;  // columns that a group cannot hold

// Not a whole number of any kernel's strides.
int RaggedColumns(WeightType type) {
  return FormatOf(type).is_float() ? 301 : RoundUp(544, FormatOf(type).block_weights);
}

Sketch Product(WeightType type, int rows, int columns, int tokens = Shape().vocabulary) {
  return Sketch([=](Sketch& s) { return s.Linear(s.Input(columns, 1, tokens), "w", rows); }, type);
}

using Formats = OnDeviceWith<WeightType>;

TEST_P(Formats, AreMultipliedByEveryKernel) {
  EXPECT_TRUE(
      Matches(Product(GetParam(), kRaggedRows, RaggedColumns(GetParam())), kFloatsOnly, {Chunks({1, 3, 7, 37})}));
  EXPECT_TRUE(Matches(Product(GetParam(), 5, kPastStaging, 2), kFloatsOnly,
                      {Chunks({1}), {.context = 8, .max_tokens = 8, .max_outputs = 8}}));
  if (FormatOf(GetParam()).is_float()) {  // floats are staged only for the sake of a norm
    const Sketch normed([](Sketch& s) { return s.Linear(s.RmsNorm(s.Input(301), "n"), "w", 19); }, GetParam());
    EXPECT_TRUE(Matches(normed, kFloatsOnly, {Chunks({1})}));
  }
  const Kernels wanted = FormatOf(GetParam()).is_float()
                             ? Kernels{Kernel::kFloatStaged, Kernel::kFloatOne, Kernel::kFloatFour, Kernel::kFloatEight,
                                       Kernel::kFloatTile}
                             : Kernels{Kernel::kQuantisedStaged, Kernel::kQuantisedOne, Kernel::kQuantisedFour,
                                       Kernel::kQuantisedEight, Kernel::kQuantisedTile};
  for (const Kernel kernel : wanted) EXPECT_TRUE(watch_.launched.contains(kernel)) << ::testing::PrintToString(kernel);
}

TEST_P(Formats, DoNotOverflowAtTheExtremes) {
  const int columns = RaggedColumns(GetParam());
  if (FormatOf(GetParam()).is_float()) return;
  RandomWeights weights(1);
  for (const uint8_t fill : {0x00, 0x7f, 0xff}) {
    Sketch model([&](Sketch& s) { return s.Biased(s.Table(columns, Floats(columns, -127.0F / 64)), "w", 16); },
                 GetParam());
    model.tensors["w.weight"] = weights.Make("w.weight", GetParam(), 16, columns, 1, fill);
    EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 17})})) << "every byte is " << int{fill};
  }
}

TEST_P(Formats, AreReadAsEmbeddings) {
  const Sketch model([](Sketch& s) { return s.Embed("w", 75, RaggedColumns(GetParam())); }, GetParam());
  EXPECT_TRUE(Matches(model, 0, {Chunks({1, 11})}));
}

INSTANTIATE_TEST_SUITE_P(, Formats, ::testing::ValuesIn(AllWeightTypes()),
                         [](const auto& test) { return std::string(FormatOf(test.param).name); });

// What does not depend on the format is tried with one of each kind.
class Products : public OnDeviceWith<WeightType> {
 protected:
  static Sketch Drawn(const std::function<Value(Sketch&, Value)>& draw) {
    return Sketch([&](Sketch& s) { return draw(s, s.Input(RaggedColumns(GetParam()))); }, GetParam());
  }

  const Trial each_path_ = {Chunks({1, 2, 8, 19})};
};

TEST_P(Products, TakeAnyNumberOfTokens) {
  EXPECT_TRUE(Matches(Product(GetParam(), 35, RaggedColumns(GetParam())), kFloatsOnly,
                      {Chunks({2, 4, 5, 8, 9, 16, 17, 32, 33, 64, 96})}));
}

TEST_P(Products, TakeAnyNumberOfRowsHoweverLargeTheDevice) {
  for (const auto& [rows, units] : {std::pair{1, 16U}, {64, 1U}, {65, 132U}, {1030, 1U}, {1030, 16U}}) {
    info_.compute_units = units;
    Sketch model([count = rows](Sketch& s) { return s.Biased(s.Input(32), "w", count); }, GetParam());
    // A single sum may all but cancel, so these weights are ones that neither a format nor a half rounds.
    Floats levels(32 * rows);
    for (int i = 0; i < 32 * rows; ++i) levels[i] = static_cast<float>(i % 32 == 0 ? 127 : i * 37 % 253 - 126) / 128;
    model.Holding("w", rows, std::move(levels));
    model.tensors["w.weight"].type = GetParam();
    EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 2, 17})})) << rows << " rows, " << units << " compute units";
  }
}

TEST_P(Products, TakeRowsAsLongAsALargeModels) {
  EXPECT_TRUE(Matches(Product(GetParam(), 19, 14336, 3), kFloatsOnly,
                      {Chunks({1, 2, 17}), {.context = 32, .max_tokens = 17, .max_outputs = 17}}));
}

TEST_P(Products, FillTheOutputSlot) {
  const Sketch model = Drawn([](Sketch& s, Value x) {
    const Value residual = s.Input(37);
    const Value first = s.Biased(x, "a", 37).Activate({Activation::kGelu}) + residual;
    const Value second = s.Linear(x, "b", 70).Activate({Activation::kTanh, 3});
    const Value third = s.Biased(x, "c", 37);
    const Value fourth = s.Biased(x, "d", 40).Activate({Activation::kSigmoid});
    return first * third + second.Slice(33, 37) + second.Slice(0, 37) + fourth.Slice(3, 37);
  });
  EXPECT_TRUE(Matches(model, kFloatsOnly, each_path_));
}

TEST_P(Products, AreGated) {
  const Sketch model = Drawn([](Sketch& s, Value x) {
    const Value gate = s.Biased(x, "gate", 77).Activate({Activation::kSilu});
    return gate * s.Biased(x, "up", 77);
  });
  EXPECT_TRUE(Matches(model, kFloatsOnly, each_path_));
}

TEST_P(Products, NormTheirInput) {
  const bool is_float = FormatOf(GetParam()).is_float();
  for (const int kind : {0, 1, 2}) {
    const Sketch model(
        [&](Sketch& s) {
          const Value x = s.Input(96) + s.Table(96, Floats(size_t{96} * 75, 0.5F));
          if (kind == 2) return s.Linear(s.top().LayerNorm(x, s.Vector(s.Vector("n", 96), 96, ".bias"), 0.1F), "w", 35);
          return s.Linear(s.RmsNorm(x, "n", kind == 0 ? 96 : 24), "w", 35);
        },
        is_float ? kF32 : GetParam());  // tensor cores would round the inputs of narrower floats
    EXPECT_TRUE(is_float ? Matches(model, kFloatsOnly, each_path_) : IsAsCloseAsTheCpu(model, each_path_))
        << "whole, by groups, or centred: " << kind;
  }
}

// The hidden values of real models reach tens of thousands, and whole blocks of them can be tiny or zero.
TEST_P(Products, TakeInputsOfAnySize) {
  for (const int exponent : {-30, 22}) {
    const Sketch model([&](Sketch& s) { return s.Linear(s.Input(96, exponent), "w", 35); }, GetParam());
    EXPECT_TRUE(Matches(model, kFloatsOnly, each_path_)) << "inputs near 2^" << exponent;
  }
  EXPECT_TRUE(Matches(Sketch([](Sketch& s) { return s.Biased(s.Table(96, Floats(96)), "w", 35); }, GetParam()),
                      kFloatsOnly, each_path_));
}

TEST_P(Products, PassOnAnInputThatIsNotANumber) {
  Floats inputs(96, 1);
  inputs[40] = NAN;
  const Sketch model([&](Sketch& s) { return s.Linear(s.Table(96, inputs), "w", 35); }, GetParam());
  EXPECT_TRUE(std::ranges::all_of(Play(model, *Gpu(), each_path_), [](float x) { return std::isnan(x); }));
}

TEST_P(Products, AreSplitWhereAMatrixExceedsABuffer) {
  constexpr int kRows = 2100;
  const int columns = RaggedColumns(GetParam());
  const Sketch model = Drawn([](Sketch& s, Value x) {
    const Value gate = s.Biased(x, "gate", kRows).Activate({Activation::kSilu});
    const Value gated = gate * s.Biased(x, "up", kRows);
    return s.Biased(s.Input(x.features()), "w", kRows) + gated;
  });
  info_.max_buffer_bytes = kRows * RowBytes(GetParam(), columns) * 4 / 5;
  EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 2, 17}), {.context = 32, .max_tokens = 17, .max_outputs = 17}}));
}

INSTANTIATE_TEST_SUITE_P(, Products, ::testing::Values(kBF16, kQ8_0),
                         [](const auto& test) { return std::string(FormatOf(test.param).name); });

using MixedFormats = OnDevice;

TEST_F(MixedFormats, ShareAnInput) {
  const Sketch model([](Sketch& s) {
    const Value x = s.Input(256);
    const Value queries = s.Biased(x, "q", 40, kQ4_K);
    const Value keys = s.Biased(x, "k", 40, kBF16);
    const Value values = s.Biased(x, "v", 40, kQ6_K);
    return queries * keys + values;
  });
  EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 2, 17})}));
}

TEST_F(MixedFormats, GateEachOther) {
  for (const auto& [gate_type, up_type] : {std::pair{kQ4_K, kQ6_K}, {kBF16, kQ8_0}, {kQ8_0, kBF16}}) {
    const Sketch model([gate_of = gate_type, up_of = up_type](Sketch& s) {
      const Value x = s.Input(256);
      const Value gate = s.Biased(x, "gate", 40, gate_of).Activate({Activation::kGeluTanh});
      return gate * s.Biased(x, "up", 40, up_of);
    });
    EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 2, 17})}))
        << FormatOf(gate_type).name << " and " << FormatOf(up_type).name;
  }
}

TEST_F(MixedFormats, MayBeQuantisedOnLoadAndBePartsOfAMatrix) {
  const Sketch model(
      [](Sketch& s) {
        s.tensors[s.Matrix("both", 3 * 31, 96) + ".weight"].type = kQ8_0;
        const std::vector<Value> parts = s.top().Linears(s.Input(96), "both", {10, 21}, 3);
        return parts[0] + parts[1].Slice(33, 30) * parts[1].Slice(0, 30);
      },
      kBF16);
  EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 2, 17})}));
}

TEST_F(OnDevice, TakesWeightsThatNoHalfCanHold) {
  RandomWeights weights(1);
  for (const float size : {1e-12F, 1e12F}) {
    Sketch model([&](Sketch& s) { return s.Linear(s.Input(96), "w", 35); }, kBF16);
    model.tensors["w.weight"] = weights.Make("w.weight", kBF16, 35, 96, size);
    EXPECT_TRUE(Matches(model, kFloatsOnly, {Chunks({1, 2, 19})})) << "weights near " << size;
  }
}

}  // namespace
}  // namespace lodger::testing
