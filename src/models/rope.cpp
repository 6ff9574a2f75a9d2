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

void ScaleByDivisors(const Config& rope, RopeSpec& spec) {
  const Json::Array& divisors = rope.Get("divisors").AsArray("divisors");
  if (divisors.size() != spec.frequencies.size()) {
    Fail(ErrorCode::kBadModel, "The model has ", divisors.size(), " RoPE divisors for ", spec.frequencies.size(),
         " frequencies.");
  }
  for (size_t i = 0; i < divisors.size(); ++i)
    spec.frequencies[i] /= static_cast<float>(divisors[i].AsNumber("divisors"));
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

}  // namespace

RopeSpec ReadRope(const Config& config, int32_t head_size) {
  const Config rope = config.Section("rope_parameters");
  const double share = std::min(rope.Positive("partial_rotary_factor", 1), 1.0);
  const auto turned = static_cast<int32_t>(head_size * share + 1e-6);
  if (turned == 0 || turned % 2 != 0) {
    Fail(ErrorCode::kBadModel, "RoPE would turn ", turned, " features of each head, but it turns them in pairs.");
  }
  RopeSpec spec{.head_size = head_size};
  for (int32_t i = 0; i < turned; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(turned);
    spec.frequencies.push_back(1 / static_cast<float>(exact::Pow(rope.Positive("rope_theta"), exponent)));
  }

  const std::string_view type = rope.Name("rope_type");
  if (type == "linear") {
    for (float& frequency : spec.frequencies) frequency /= static_cast<float>(rope.Positive("factor"));
  } else if (type == "divisors") {
    ScaleByDivisors(rope, spec);
  } else if (type == "llama3") {
    ScaleAsLlama3(config, rope, spec);
  } else if (type == "yarn") {
    ScaleAsYarn(config, rope, spec);
  } else if (type != "default" && type != "dynamic") {
    Fail(ErrorCode::kUnsupported, "The model uses the RoPE scaling ", Quoted(type),
         ". Lodger has default, linear, dynamic, llama3 and yarn.");
  }

  constexpr float kFastest = 64;  // radians a position; real models stay at or under 1
  for (const float frequency : spec.frequencies) {
    if (!(frequency >= 0 && frequency <= kFastest)) {
      Fail(ErrorCode::kBadModel, "The model's RoPE settings give the frequency ", frequency, ", which is not usable.");
    }
  }
  return spec;
}

int32_t RopeContextLimit(const Config& config) {
  // Past the trained length, dynamic scaling makes a token's logits depend on how the prompt was batched.
  const bool dynamic = config.Section("rope_parameters").Name("rope_type") == "dynamic";
  return dynamic ? config.Count("max_position_embeddings") : 0;
}

}  // namespace lodger
