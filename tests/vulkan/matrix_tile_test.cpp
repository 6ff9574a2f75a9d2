// The tiles on cooperative matrices, with rows and tokens of every size side by side, against sums of doubles.
#include <cmath>

#include "backend/gpu/pack.h"
#include "base/checked.h"
#include "support/random_weights.h"
#include "vulkan/rig.h"

namespace lodger::testing {
namespace {

constexpr uint32_t kRows = 75;
constexpr uint32_t kTokens = 83;
constexpr uint32_t kSource = 32;

class Product {
 public:
  // Rows and tokens take the sizes in turn.
  Product(WeightType type, const std::vector<float>& row_sizes, const std::vector<float>& token_sizes)
      : is_float_(FormatOf(type).is_float()),
        columns_(is_float_ ? 77 : RoundUp(96, FormatOf(type).block_weights)),
        format_(gpu::FormatWordOf(type)) {
    MakeWeights(type, row_sizes);
    MakeInputs(token_sizes);
  }

  // [token][row]
  std::vector<float> Run(gpu::Device& device) const {
    const auto result = static_cast<uint32_t>(arena_.size());
    const uint32_t stride = gpu::StrideOf(kRows);
    std::vector<float> arena = arena_;
    arena.resize(result + kTokens * stride, NAN);
    const Rig rig(device, kTokens, arena, packed_);
    gpu::Launch launch = rig.Launch(
        is_float_ ? gpu::Kernel::kFloatTile : gpu::Kernel::kQuantisedTile,
        gpu::ProductArguments{.first = {.format = format_, .rows = kRows, .result = result, .stride = stride},
                              .source = kSource,
                              .columns = columns_});
    const gpu::TileShape tile = is_float_ ? device.info().float_tile : device.info().quantised_tile;
    launch.groups = {gpu::Parts(kTokens, tile.tokens), gpu::Parts(kRows, tile.rows), 1};
    launch.formats[0] = format_;
    const auto program = device.Record(std::vector<gpu::Command>{launch, rig.ReadBack(result, kTokens * stride)});
    program->Submit();
    program->Wait();
    std::vector<float> sums(kTokens * kRows);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = rig.Result(result + i / kRows * stride + i % kRows);
    return sums;
  }

  // The largest error, as a share of the sum of its terms' magnitudes.
  double ErrorOf(const std::vector<float>& sums) const {
    double worst = 0;
    for (size_t i = 0; i < sums.size(); ++i) {
      double sum = 0;
      double magnitude = 1e-300;
      for (size_t column = 0; column < columns_; ++column) {
        const double term = double{weights_[i % kRows * columns_ + column]} * inputs_[i / kRows * columns_ + column];
        sum += term;
        magnitude += std::abs(term);
      }
      worst = std::isfinite(sums[i]) ? std::max(worst, std::abs(sums[i] - sum) / magnitude) : INFINITY;
    }
    return worst;
  }

 private:
  void MakeWeights(WeightType type, const std::vector<float>& sizes) {
    RandomWeights random(1);
    std::vector<std::byte> bytes;
    weights_.resize(kRows * columns_);
    for (size_t row = 0; row < kRows; ++row) {
      const auto stored = random.Make("row", type, 1, columns_, sizes[row % sizes.size()]).stored;
      DecodeRow(type, stored.data(), std::span(weights_).subspan(row * columns_, columns_));
      bytes.insert(bytes.end(), stored.begin(), stored.end());
    }
    const Tensor tensor = {.rows = kRows, .columns = columns_, .stored_type = type, .type = type, .stored = bytes};
    const size_t words = gpu::PanelWordsOf(tensor);
    RowReader reader(columns_);
    for (size_t row = 0; row < kRows; row += gpu::kPanelRows) {
      packed_.resize(packed_.size() + words);
      gpu::PackPanel(tensor, row, reader, std::span(packed_).last(words));
    }
  }

  void MakeInputs(const std::vector<float>& sizes) {
    std::mt19937 random(2);
    const auto up_to = [&](float size) { return std::uniform_real_distribution(-1.0F, 1.0F)(random) * size; };
    for (size_t token = 0; token < kTokens; ++token) {
      const float size = sizes[token % sizes.size()];
      for (size_t first = 0; first < columns_; first += 32) {
        std::array<int8_t, 32> codes{};
        const float scale = std::abs(up_to(size)) / 127;
        for (size_t i = 0; i < 32; ++i) {
          codes[i] = static_cast<int8_t>(up_to(127));
          const bool padding = first + i >= columns_;
          if (!padding) inputs_.push_back(scale * codes[i]);
          if (is_float_) arena_.push_back(padding ? NAN : inputs_.back());
        }
        if (is_float_) continue;
        arena_.insert(arena_.end(), {0, 0, 0, 0, 0, 0, 0, 0, scale, NAN, NAN, NAN});  // these tiles need no sums
        std::memcpy(&arena_[arena_.size() - gpu::kInputBlockWords], codes.data(), codes.size());
      }
    }
  }

  bool is_float_;
  uint32_t columns_;
  uint32_t format_;
  std::vector<float> weights_;
  std::vector<float> inputs_;
  std::vector<uint32_t> packed_;
  std::vector<float> arena_ = std::vector<float>(kSource);
};

// Rounding to a half is off by at most this.
constexpr double kHalfError = 1.0 / 2048;

struct TileCase {
  WeightType type;
  float smallest;
  float largest;
  double bound;
};

class MatrixTiles : public BehindStandIn, public ::testing::WithParamInterface<TileCase> {};

TEST_P(MatrixTiles, RoundEachTermOnceWhateverItsSizeAndItsNeighbours) {
  const auto [type, smallest, largest, bound] = GetParam();
  const auto device = First().open({});
  ASSERT_EQ(device->info().features.back(),
            "cooperative matrices of " + (settings_.matrix.empty() ? "8x8x8" : settings_.matrix));
  const Product usual(type, {0.1F}, {3});
  const Product mixed(type, {0.1F, smallest, largest, 0, 127}, {3, 1e-12F, 1e5F, 0, 2047, 1e12F, 0.01F});
  const std::vector<float> alone = usual.Run(*device);
  const std::vector<float> among_others = mixed.Run(*device);
  EXPECT_LE(usual.ErrorOf(alone), bound);
  EXPECT_LE(mixed.ErrorOf(among_others), bound);
  for (size_t token = 0; token < kTokens; token += 7) {
    for (size_t row = 0; row < kRows; row += 5)
      ASSERT_EQ(among_others[token * kRows + row], alone[token * kRows + row]);
  }
}

INSTANTIATE_TEST_SUITE_P(, MatrixTiles,
                         ::testing::Values(TileCase{WeightType::kF32, 1e-20F, 1e20F, 1e-6},
                                           TileCase{WeightType::kF16, 1e-6F, 6e4F, kHalfError},
                                           TileCase{WeightType::kBF16, 1e-20F, 1e20F, kHalfError},
                                           TileCase{WeightType::kQ8_0, 1e-4F, 8e6F, 2 * kHalfError},
                                           TileCase{WeightType::kQ5_K, 1e-3F, 4e6F, 2 * kHalfError}),
                         [](const auto& test) { return std::string(FormatOf(test.param.type).name); });

}  // namespace
}  // namespace lodger::testing
