// Every matrix kernel of every instruction set, against sums in double of the scalar decoder's weights.
#include "backend/cpu/linear.h"
#include "backend/cpu/packed_weights.h"
#include "backend/harness.h"

namespace lodger::testing {
namespace {

constexpr int kRows = 70;
constexpr int kStride = 96;

class Products : public ::testing::TestWithParam<WeightType> {
 protected:
  // Longer than a strip, and not a whole number of them.
  static int Columns() {
    const WeightFormat& format = FormatOf(GetParam());
    return format.is_float() ? 301 : RoundUp(544, format.block_weights);
  }
  static int InputStride() { return RoundUp(Columns(), kRowAlignment); }

  // Whole numbers times a power of two, with 127 in each block, which int8 holds exactly. The padding is NaN.
  static Floats ExactInputs(int tokens, std::optional<int> level) {
    std::mt19937 random(tokens);
    const int stride = InputStride();
    Floats inputs(size_t{1} * tokens * stride, NAN);
    for (int token = 0; token < tokens; ++token) {
      for (int i = 0, columns = Columns(); i < columns; ++i) {
        const int drawn = i % 32 == token % 13 ? 127 : static_cast<int>(random() % 255) - 127;
        inputs[token * stride + i] = std::ldexp(static_cast<float>(level.value_or(drawn)), i / 32 % 3 - 7);
      }
    }
    return inputs;
  }

  static Floats Multiply(const cpu::InstructionSet& set, const cpu::PackedMatrix& matrix, Floats inputs, int tokens,
                         cpu::Streaming streaming = cpu::kOneStream) {
    Floats padded(size_t{1} * tokens * kStride);
    cpu::LinearOp op = {{inputs.data(), static_cast<size_t>(InputStride()), Columns()}};
    op.targets.push_back({.first = {matrix}, .output = {padded.data(), kStride}});
    ThreadPool pool(1, Subnormals::kFlush);
    cpu::LinearRunner runner(*set.kernels, pool, tokens, streaming);
    runner.Admit(op);
    EXPECT_GT(op.few_panels, 1);
    runner.Allocate();
    const FloatMode mode(Subnormals::kFlush);
    runner.Run(op, tokens, op);
    Floats outputs;
    for (auto row = padded.begin(); row != padded.end(); row += kStride)
      outputs.insert(outputs.end(), row, row + kRows);
    return outputs;
  }

  static void Check(const Tensor& tensor, const Floats& inputs, std::initializer_list<int> token_counts) {
    const int most = std::max(token_counts);
    Progress progress;
    const cpu::PackedWeights packed({&tensor}, std::nullopt, 1, progress);
    const Floats portable = Multiply(cpu::InstructionSets()[0], packed[&tensor], inputs, most);
    const Floats weights = ReadFloats(tensor);
    for (int i = 0; i < most * kRows; ++i) {
      double sum = 0;
      double size = 0;
      const float* row = &weights[i % kRows * Columns()];
      const float* input = &inputs[i / kRows * InputStride()];
      for (int column = 0, columns = Columns(); column < columns; ++column) {
        const double term = double{row[column]} * input[column];
        sum += term;
        size += term < 0 ? -term : term;
      }
      ASSERT_NEAR(portable[i], sum, 2e-6 * size) << "output " << i;
    }
    for (const cpu::InstructionSet& set : RunnableSets()) {
      for (const int tokens : token_counts) {
        const Floats wanted(portable.begin(), portable.begin() + tokens * kRows);
        for (const cpu::Streaming streaming : {cpu::kOneStream, cpu::kManyStreams}) {
          if (tokens > cpu::kFewTokens && streaming.streams > 1) continue;  // the tiles do not stream
          EXPECT_TRUE(SameBits(Multiply(set, packed[&tensor], inputs, tokens, streaming), wanted))
              << set.name << ", " << tokens << " tokens, " << streaming.streams << " streams";
        }
      }
    }
  }

  RandomWeights weights_{7};
};

TEST_P(Products, AreRightAndHaveTheSameBitsForAnyTokenCountAndInstructionSet) {
  Check(weights_.Make("w", GetParam(), kRows, Columns(), 1), ExactInputs(25, std::nullopt), {1, 2, 3, 4, 7, 8, 9, 25});
}

TEST_P(Products, DoNotOverflowAtTheExtremes) {
  for (const uint8_t fill : {0x00, 0x7f, 0x80, 0xff}) {
    for (const int level : {-127, 127}) {
      Check(weights_.Make("w", GetParam(), kRows, Columns(), 1, fill), ExactInputs(9, level), {1, 4, 8, 9});
    }
  }
}

TEST_P(Products, PassOnAnInputThatIsNotFiniteToItsOwnTokenAlone) {
  const Tensor tensor = weights_.Make("w", GetParam(), kRows, Columns(), 1);
  Progress progress;
  const cpu::PackedWeights packed({&tensor}, std::nullopt, 1, progress);
  for (const cpu::InstructionSet& set : RunnableSets()) {
    for (const int tokens : {1, 4, 9}) {
      const int bad = tokens / 4;
      Floats inputs = ExactInputs(tokens, -127);
      const Floats clean = Multiply(set, packed[&tensor], inputs, tokens);
      for (const float value : {NAN, -NAN, -INFINITY}) {
        inputs[bad * InputStride() + 40] = value;
        Floats outputs = Multiply(set, packed[&tensor], inputs, tokens);
        EXPECT_TRUE(std::isnan(value) ? std::isnan(outputs[bad * kRows]) : !std::isfinite(outputs[bad * kRows]))
            << set.name;
        std::copy_n(&clean[bad * kRows], kRows, &outputs[bad * kRows]);
        EXPECT_TRUE(SameBits(outputs, clean)) << set.name << ", " << tokens << " tokens, " << value;
      }
    }
  }
}

TEST_P(Products, PackedRowsReadBackAsTheFileDecodes) {
  const Tensor tensor = weights_.Make("w", GetParam(), kRows, Columns(), 1);
  Progress progress;
  const cpu::PackedWeights packed({&tensor}, std::nullopt, 2, progress);
  Floats rows(size_t{kRows} * Columns());
  for (int row = 0; row < kRows; ++row) cpu::ReadPackedRow(packed[&tensor], row, &rows[row * Columns()]);
  EXPECT_TRUE(SameBits(rows, ReadFloats(tensor)));
}

TEST_P(Products, PackingKeepsTheFilesSize) {
  const size_t stored = cpu::kPanelRows * RowBytes(GetParam(), 2048);
  EXPECT_LE(cpu::PanelBytes(GetParam(), 2048), GetParam() == WeightType::kIQ4_XS ? stored * 1015 / 1000 : stored);
}

// Processors convert halves with instructions of their own, which the flushing of subnormal floats must not reach.
TEST(Halves, AreReadAndStoredAlikeByEveryInstructionSet) {
  // Subnormal halves, ties, the edges of the range, both zeros and a subnormal float.
  const Floats edges = {0x1p-24F,     -0x1p-25F, 0x1.8p-24F, 0x1.001p-25F, 0x1.ffcp-15F, 0x1.002p0F, 0x1.006p0F, 65504,
                        65519.99609F, -65520,    1e30F,      -INFINITY,    0.0F,         -0.0F,      1e-40F,     -3};
  const cpu::HeadLayout head(KvType::kF16, static_cast<int>(edges.size()));
  for (const cpu::InstructionSet& set : RunnableSets()) {
    std::vector<uint16_t> page(head.half_bytes);
    const FloatMode mode(Subnormals::kFlush);
    set.kernels->states[static_cast<size_t>(KvType::kF16)].store(head, edges.data(), edges.data(),
                                                                 reinterpret_cast<std::byte*>(page.data()), 0);
    for (size_t i = 0; i < edges.size(); ++i) {
      const uint16_t wanted = FloatToHalf(std::clamp(edges[i], -65504.0F, 65504.0F));
      EXPECT_EQ(page[head.half_bytes / 2 + i], wanted) << set.name << ", value " << i;
      EXPECT_TRUE(SameBits({set.kernels->decode_half(wanted)}, {HalfToFloat(wanted)})) << set.name << ", value " << i;
    }
  }
}

// Not an oracle but a tripwire: caches hold packed bytes under kLayoutVersion. When these change, raise it.
TEST(Layout, ChangesOnlyWithItsVersion) {
  Hasher hasher;
  RandomWeights weights(1);
  for (const WeightType type : AllWeightTypes()) {
    std::vector<Tensor> tensors = {weights.Make("w", type, 32, 256, 1)};
    if (CanEncode(type)) tensors.emplace_back(weights.Make("w", WeightType::kBF16, 32, 256, 1)).type = type;
    for (const Tensor& tensor : tensors) {
      Progress progress;
      const cpu::PackedWeights packed({&tensor}, std::nullopt, 1, progress);
      const cpu::PanelRange panels = packed[&tensor].panels;
      hasher.Add(std::span(panels.data, panels.count * panels.panel_bytes));
    }
  }
  EXPECT_EQ(Concat(cpu::kLayoutVersion, " ", hasher.Hex()), "1 1e6d3ce44af5c6037918d30405898639");
}

INSTANTIATE_TEST_SUITE_P(, Products, ::testing::ValuesIn(AllWeightTypes()),
                         [](const auto& test) { return std::string(FormatOf(test.param).name); });

}  // namespace
}  // namespace lodger::testing
