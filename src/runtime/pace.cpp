#include "runtime/pace.h"

#include <algorithm>

namespace lodger {
namespace {

// On a quick CPU, streaming the weights from memory takes as long as the arithmetic on this many tokens.
constexpr double kFreeTokens = 8;
// Prompts may add this many times the work of decoding. It is low because fewer tokens are free on a slow CPU.
constexpr double kPromptShare = 1.5;
// Attention multiplies floats, where most weights multiply bytes.
constexpr double kAttentionPenalty = 2;
// A step with a multiple of this many tokens has no partly filled tile of 4 or 6.
constexpr int32_t kWholeTiles = 12;
constexpr int32_t kLeastChunk = 4;

double ProductsOf(const Tensor& weight) {
  return static_cast<double>(weight.rows) * static_cast<double>(weight.columns);
}

}  // namespace

Pace::Pace(const Plan& plan) : window_(plan.window()), max_tokens_(plan.options.max_tokens) {
  double layers = 0;
  double outputs = 0;
  double idle_experts = 0;
  PerPosition attention;
  for (const Step& step : plan.steps) {
    double& products = step.outputs_only ? outputs : layers;
    if (const auto* linear = std::get_if<LinearStep>(&step.work)) {
      for (const Projection& projection : linear->projections) products += ProductsOf(*projection.weight);
    } else if (const auto* experts = std::get_if<ExpertsStep>(&step.work)) {
      const double one = 3 * ProductsOf(*experts->weights.gate[0]);
      products += one * experts->spec.used;
      experts_.used_share = experts->spec.used / static_cast<double>(experts->weights.gate.size());
      if (!step.outputs_only)
        idle_experts += one * static_cast<double>(std::ssize(experts->weights.gate) - experts->spec.used);
    } else if (const auto* attend = std::get_if<AttentionStep>(&step.work); attend != nullptr && !step.outputs_only) {
      const StateSpec& state = plan.states[attend->state];
      (state.window > 0 ? attention.window : attention.full) += 2.0 * attend->spec.heads * state.head_size;
    }
  }
  if (layers == 0) return;
  output_token_work_ = 1 + outputs / layers;
  // A chunk of any size reads most experts, so it may as well have the tokens that pay for that.
  experts_.idle_work = idle_experts / layers;
  least_allowance_ = kFreeTokens * (1 + experts_.idle_work);
  attending_ = {kAttentionPenalty * attention.full / layers, kAttentionPenalty * attention.window / layers};
  const MemoryNeeds needs = MemoryNeedsOf(plan);
  const double per_byte = kFreeTokens * output_token_work_ / static_cast<double>(needs.streamed_weight_bytes);
  reading_ = {per_byte * static_cast<double>(needs.state_bytes_per_token),
              per_byte * static_cast<double>(needs.window_bytes_per_token)};
}

double Pace::Over(const PerPosition& work, int32_t position) const {
  return work.full * position + work.window * std::min(position, window_);
}

double Pace::StateWork(int32_t position) const { return Over(reading_, position); }

double Pace::StateShare(int32_t position) const { return StateWork(position) / (kFreeTokens * output_token_work_); }

double Pace::TokenWork(int32_t position) const { return 1 + Over(attending_, position); }

double Pace::Allowance(int32_t streams, double state_work) const {
  const double decoding = std::max<double>(streams, kFreeTokens) * output_token_work_ + state_work;
  return std::max(kPromptShare * decoding, least_allowance_);
}

int32_t Pace::Chunk(double work, int32_t position, int32_t taken) const {
  const auto tokens = static_cast<int32_t>(std::min<double>(work / TokenWork(position), max_tokens_));
  return std::max(kLeastChunk, (taken + tokens + kWholeTiles / 2) / kWholeTiles * kWholeTiles - taken);
}

}  // namespace lodger
