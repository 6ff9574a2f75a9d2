#include "backend/gpu_trials.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "base/half.h"
#include "graph/builder.h"
#include "quant/codec.h"

namespace lodger {
namespace {

// Where a block keeps the low byte of a field. Such fields lie at even offsets.
size_t OffsetOfField(WeightType type, uint16_t BlockFields::* field) {
  std::vector<std::byte> block(FormatOf(type).block_bytes);
  for (size_t offset = 0;; offset += 2) {
    block.at(offset) = std::byte{1};
    BlockFields fields{};
    SplitBlock(type, block.data(), fields);
    if (fields.*field == 1) return offset;
  }
}

// Makes each tensor as the graph asks for it. The graphs are shallow, so that rounding stays far below any fault.
class TrialWriter {
 public:
  explicit TrialWriter(GpuTrial& trial) : trial_(trial), builder_(trial.tensors), top_(builder_.Top()) {}

  void QuantisedProducts() {
    std::vector<WeightType> types;
    for (size_t i = 0; i < kWeightFormats.size(); ++i) {
      if (!kWeightFormats[i].is_float()) types.push_back(static_cast<WeightType>(i));
    }
    Finish(SumOfProducts(Embed(kWide), types, 1));
  }

  // Weights this small have scales below the least normal half, which some drivers read as zero.
  void SubnormalScales() {
    constexpr float kGain = 1.0F / 128;
    Finish(SumOfProducts(RmsNorm(Embed(kWide)), {WeightType::kQ8_0, WeightType::kQ4_K, WeightType::kQ6_K}, kGain));
  }

  void FloatProducts() {
    Finish(SumOfProducts(RmsNorm(Embed(kNarrow)), {WeightType::kF32, WeightType::kF16, WeightType::kBF16}, 1));
  }

  void NormsAndGates() {
    const Value x = Embed(kNarrow);
    const Value normed = top_.LayerNorm(x, WithBias(Vector(kNarrow), kNarrow), kEpsilon);
    const Value gate = Linear(normed, kNarrow, WeightType::kQ8_0).Activate({Activation::kGelu});
    const Value inner = gate * Linear(normed, kNarrow, WeightType::kQ8_0);
    const Value sum = x + RmsNorm(inner) * x.Activate({Activation::kSigmoid});
    Finish(Linear(top_.LayerNorm(sum, Vector(kNarrow), kEpsilon), 300).Activate({Activation::kTanh, 3}));
  }

  void Attention(int32_t window) {
    constexpr int32_t kHead = 32;
    const RopeSpec rope = {.head_size = kHead, .frequencies = {1, 0.5F, 0.2F, 0.1F, 0.05F, 0.02F, 0.01F, 0.001F}};
    const Value queries = RmsNorm(Embed(4 * kHead), kHead).Rope(rope);
    const Value keys = RmsNorm(Embed(2 * kHead), kHead).Rope(rope);
    Finish(queries.Attend(keys.Remember(Embed(2 * kHead), {2, kHead, window}), {4, 0.3F}));
  }

  void Recurrence() {
    constexpr ScanSpec kScan = {.key_heads = 1, .value_heads = 2, .key_size = 32, .value_size = 32};
    constexpr int32_t kChannels = 128;
    constexpr int32_t kTaps = 4;
    const Value inputs = Embed(kChannels);
    const Value mixed =
        top_.Convolve(inputs, Matrix(WeightType::kF32, kChannels, kTaps, 0.5F), kTaps).Activate({Activation::kSilu});
    const Value decays = Embed(kScan.value_heads);
    const Value strengths = Embed(kScan.value_heads);
    trial_.tensors["rates"] = VectorOf("rates", {-0.05F, -0.3F});
    Finish(top_.DeltaScan(mixed, decays, strengths, "rates", Vector(kScan.value_heads), kScan));
  }

  // The scores come straight from a table, so that rounding cannot change the choice of experts.
  void Experts() {
    constexpr int32_t kCount = 4;
    for (const char* role : {"gate", "up", "down"}) {
      Add(Concat("ffn_", role, "_exps.weight"), WeightType::kQ8_0, kCount * kNarrow, kNarrow, SizeFor(kNarrow));
    }
    const Value x = Embed(kNarrow);
    Finish(top_.Experts(x, Embed(kCount), {2, kNarrow, {Activation::kSilu}, true}));
  }

  void Adapted() {
    constexpr int32_t kRank = 8;
    const Value x = Embed(kNarrow);
    const std::string name = Matrix(WeightType::kF16, kNarrow, kNarrow, SizeFor(kNarrow));
    Tensor down = Random(WeightType::kF16, kRank, kNarrow, SizeFor(kNarrow));
    Tensor up = Random(WeightType::kF16, kNarrow, kRank, SizeFor(kRank));
    trial_.adapter[&trial_.tensors.at(name + ".weight")] = {std::move(down), std::move(up), 2};
    Finish(top_.Linear(x, name, kNarrow));
  }

 private:
  static constexpr int32_t kWide = 256;  // a block of the K formats
  static constexpr int32_t kNarrow = 64;
  static constexpr int32_t kProductRows = 24;
  static constexpr float kEpsilon = 1e-5F;

  // Of weights whose product is as large as its input.
  static float SizeFor(int32_t columns) { return 1 / std::sqrt(static_cast<float>(columns)); }

  uint32_t Next() { return random_ = random_ * 1664525 + 1013904223; }
  float NextSigned() { return 0x1p-31F * static_cast<float>(static_cast<int32_t>(Next())); }  // from -1 to 1

  void SetScales(WeightType type, float scale, std::span<std::byte> blocks) {
    const WeightFormat& format = FormatOf(type);
    std::vector<size_t> offsets = {OffsetOfField(type, &BlockFields::scale)};
    if (format.has_minimum) offsets.push_back(OffsetOfField(type, &BlockFields::minimum));
    for (size_t block = 0; block < blocks.size(); block += format.block_bytes) {
      for (const size_t offset : offsets) {
        const float value = scale * (1 + NextSigned() / 2);
        if (format.table == CodeTable::kFloat4) {
          blocks[block + offset] = static_cast<std::byte>((std::bit_cast<uint32_t>(value) >> 23) + 1);
          continue;
        }
        // A minimum that is added has to be negative and span several levels, or all weights would be alike.
        const float levels = offset == offsets[0] ? 1 : static_cast<float>(1 << format.code_bits) / 2;
        const uint16_t half = FloatToHalf(value * (offset != offsets[0] && format.sub_bits == 0 ? -levels : levels));
        std::memcpy(&blocks[block + offset], &half, sizeof half);
      }
    }
  }

  // Random bytes, with scales that make the root of the weights' mean square about `size`.
  void FillBlocks(WeightType type, float size, std::span<float> scratch, std::span<std::byte> blocks) {
    for (std::byte& byte : blocks) byte = static_cast<std::byte>(Next() >> 24);
    SetScales(type, 1, blocks);
    DecodeRow(type, blocks.data(), scratch);
    float squares = 0;
    for (const float weight : scratch) squares += weight * weight;
    SetScales(type, size / std::sqrt(squares / static_cast<float>(scratch.size())), blocks);
  }

  Tensor Random(WeightType type, int32_t rows, int32_t columns, float size) {
    std::vector<float> weights(size_t{1} * rows * columns);
    std::vector<std::byte>& bytes = trial_.storage.emplace_back(rows * RowBytes(type, columns));
    if (FormatOf(type).is_float()) {
      for (float& weight : weights) weight = 1.7F * size * NextSigned();
      EncodeRow(type, weights, bytes.data());
    } else {
      FillBlocks(type, size, weights, bytes);
    }
    return {.rows = rows, .columns = columns, .stored_type = type, .type = type, .stored = bytes};
  }

  void Add(const std::string& name, WeightType type, int32_t rows, int32_t columns, float size) {
    (trial_.tensors[name] = Random(type, rows, columns, size)).name = name;
  }

  // These three give the name that a Scope takes.
  std::string Matrix(WeightType type, int32_t rows, int32_t columns, float size) {
    std::string name = Concat("trial", trial_.tensors.size());
    Add(name + ".weight", type, rows, columns, size);
    return name;
  }
  std::string Vector(int32_t size) { return Matrix(WeightType::kF32, 1, size, 1); }
  std::string WithBias(std::string name, int32_t size) {
    Add(name + ".bias", WeightType::kF32, 1, size, 0.5F);
    return name;
  }

  Value Embed(int32_t features) {
    return top_.Embed(Matrix(WeightType::kF32, GpuTrial::kVocabulary, features, 1), GpuTrial::kVocabulary, features);
  }
  Value RmsNorm(Value x, int32_t size = 0) {
    return top_.RmsNorm(x, Vector(size > 0 ? size : x.features()), kEpsilon, size);
  }
  Value Linear(Value x, int32_t rows, WeightType type = WeightType::kF16, float gain = 1) {
    return top_.Linear(x, Matrix(type, rows, x.features(), gain * SizeFor(x.features())), rows);
  }
  Value SumOfProducts(Value x, const std::vector<WeightType>& types, float gain) {
    std::vector<Value> products;
    products.reserve(types.size());
    for (const WeightType type : types) products.push_back(Linear(x, kProductRows, type, gain));
    Value sum = products[0];
    for (const Value product : std::span(products).subspan(1)) sum += product;
    return sum;
  }

  void Finish(Value output) { trial_.graph = builder_.Finish(output); }

  GpuTrial& trial_;
  Builder builder_;
  Scope top_;
  uint32_t random_ = 1;
};

}  // namespace

std::list<GpuTrial> MakeGpuTrials() {
  constexpr int32_t kMany = GpuTrial::kMaxOutputs;
  constexpr int32_t kLong = 2 * kPageTokens + 7;  // after which several groups share one token's attention
  std::list<GpuTrial> trials;
  const auto add = [&](std::string name, std::vector<int32_t> batches, KvType kv = KvType::kF16) {
    return TrialWriter(trials.emplace_back(GpuTrial{std::move(name), std::move(batches), kv}));
  };
  // Each size of batch has kernels of its own, which a driver takes time to compile. So few trials have every size.
  add("products of float weights", {1, 3, 7, kMany}).FloatProducts();
  add("products of quantised weights", {1, kMany}).QuantisedProducts();
  add("weights with very small scales", {1, 3, 7, kMany}).SubnormalScales();
  add("norms and gates", {1}).NormsAndGates();
  add("attention", {kLong, 1, 1}).Attention(0);
  add("attention in a window of quantised keys", {kLong, 1}, KvType::kQ8_0).Attention(kPageTokens + 9);
  add("recurrent layers", {5, 1}).Recurrence();
  add("experts", {1, kMany}).Experts();
  add("adapters", {1}).Adapted();
  return trials;
}

}  // namespace lodger
