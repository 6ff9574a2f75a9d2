#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/exact_math.h"
#include "base/yarn.h"

namespace lodger {
namespace {

constexpr double kFullTurn = 2 * std::numbers::pi;

// `kept` is 1 for a frequency that stays, and 0 for one that is divided by the whole factor.
float Blend(double frequency, double factor, double kept) {
  kept = std::clamp(kept, 0.0, 1.0);
  return static_cast<float>(frequency * kept + frequency / factor * (1 - kept));
}

double OriginalContext(const Config& config, const Config& rope) {
  return rope.Positive("original_max_position_embeddings", config.Count("max_position_embeddings"));
}

std::vector<float> DividedBy(const Config& rope, std::string_view key, std::vector<float> frequencies) {
  const Json::Array& divisors = rope.List(key, frequencies.size());
  for (size_t i = 0; i < divisors.size(); ++i) frequencies[i] /= static_cast<float>(divisors[i].AsNumber(key));
  return frequencies;
}

void ScaleAsLongRope(const Config& config, const Config& rope, RopeSpec& spec) {
  spec.long_frequencies = DividedBy(rope, "long_factor", spec.frequencies);
  spec.frequencies = DividedBy(rope, "short_factor", spec.frequencies);
  const double original = OriginalContext(config, rope);
  const double factor = rope.Positive("factor", config.Count("max_position_embeddings") / original);
  spec.magnitude = static_cast<float>(rope.Positive("attention_factor", LongRopeAttentionFactor(factor, original)));
}

void ScaleAsLlama3(const Config& config, const Config& rope, RopeSpec& spec) {
  const double low = rope.Positive("low_freq_factor");
  const double high = rope.Positive("high_freq_factor");
  for (float& frequency : spec.frequencies) {
    const double turns = OriginalContext(config, rope) * frequency / kFullTurn;
    const double kept = high > low ? (turns - low) / (high - low) : static_cast<double>(turns >= low);
    frequency = Blend(frequency, rope.Positive("factor"), kept);
  }
}

double YarnMagnitude(const Config& rope, double factor) {
  const auto growth = [&](double weight) { return YarnAttentionFactor(factor, weight); };
  const auto weight = [&](std::string_view key) { return rope.Has(key) ? rope.Get(key).AsNumber(key) : 0; };
  const bool ratio = weight("mscale") != 0 && weight("mscale_all_dim") != 0;
  return rope.Positive("attention_factor",
                       ratio ? growth(weight("mscale")) / growth(weight("mscale_all_dim")) : growth(1));
}

void ScaleAsYarn(const Config& config, const Config& rope, RopeSpec& spec) {
  const double original = OriginalContext(config, rope);
  const double factor = rope.Positive("factor", config.Count("max_position_embeddings") / original);
  const auto pairs = static_cast<double>(spec.frequencies.size());
  // The pair that makes so many turns over the original context.
  const auto pair_with = [&](double turns) {
    return pairs * exact::Log(original / (turns * kFullTurn)) / exact::Log(rope.Positive("rope_theta"));
  };
  double low = pair_with(rope.Positive("beta_fast", 32));
  double high = pair_with(rope.Positive("beta_slow", 1));
  if (rope.Flag("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  if (low == high) high += 0.001;
  for (size_t i = 0; i < spec.frequencies.size(); ++i) {
    spec.frequencies[i] = Blend(spec.frequencies[i], factor, 1 - (static_cast<double>(i) - low) / (high - low));
  }
  spec.magnitude = static_cast<float>(YarnMagnitude(rope, factor));
}

void CheckFrequencies(const std::vector<float>& frequencies) {
  constexpr float kFastest = 64;  // radians a position; real models stay at or under 1
  for (const float frequency : frequencies) {
    if (!(frequency >= 0 && frequency <= kFastest)) {
      Fail(ErrorCode::kBadModel, "The model's RoPE settings give the frequency ", frequency, ", which is not usable.");
    }
  }
}

}  // namespace

RopeSpec ReadRope(const Config& config, std::string_view key, int32_t head_size) {
  const Config rope = config.Section(key);
  const std::string_view type = rope.Name("rope_type");
  const double share = std::min(rope.Positive("partial_rotary_factor", 1), 1.0);
  const auto turned = static_cast<int32_t>(head_size * share + 1e-6);
  // Proportional RoPE lays its pairs out over the whole head, and stops the slowest.
  const int32_t paired = type == "proportional" ? head_size : turned;
  if (paired == 0 || paired % 2 != 0) {
    Fail(ErrorCode::kBadModel, "RoPE would turn ", paired, " features of each head, but it turns them in pairs.");
  }
  RopeSpec spec{.head_size = head_size};
  for (int32_t i = 0; i + 1 < turned; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(paired);
    spec.frequencies.push_back(1 / static_cast<float>(exact::Pow(rope.Positive("rope_theta"), exponent)));
  }
  spec.frequencies.resize(paired / 2);

  if (type == "linear" || type == "proportional") {
    const double factor = type == "linear" ? rope.Positive("factor") : rope.Positive("factor", 1);
    for (float& frequency : spec.frequencies) frequency /= static_cast<float>(factor);
  } else if (type == "divisors") {
    spec.frequencies = DividedBy(rope, "divisors", spec.frequencies);
  } else if (type == "llama3") {
    ScaleAsLlama3(config, rope, spec);
  } else if (type == "yarn") {
    ScaleAsYarn(config, rope, spec);
  } else if (type == "longrope") {
    ScaleAsLongRope(config, rope, spec);
  } else if (type != "default" && type != "dynamic") {
    Fail(ErrorCode::kUnsupported, "The model uses the RoPE scaling ", Quoted(type),
         ". Lodger has default, linear, dynamic, llama3, yarn, longrope and proportional.");
  }
  CheckFrequencies(spec.frequencies);
  CheckFrequencies(spec.long_frequencies);
  return spec;
}

void SetRopeLengths(const Config& config, Graph& graph) {
  for (const std::string_view key : {"rope_parameters", "local_rope_parameters"}) {
    if (!config.Has(key)) continue;
    const Config rope = config.Section(key);
    // Past the trained length, dynamic scaling makes a token's logits depend on how the prompt was batched.
    if (rope.Name("rope_type") == "dynamic") graph.max_context = config.Count("max_position_embeddings");
    if (rope.Name("rope_type") != "longrope") continue;
    const int32_t original = rope.Count("original_max_position_embeddings");
    if (graph.long_after != 0 && graph.long_after != original) {
      Fail(ErrorCode::kUnsupported, "The model's layers differ in longrope's original_max_position_embeddings, ",
           "which Lodger cannot run.");
    }
    graph.long_after = original;
  }
}

}  // namespace lodger
