// Steps as text.

#include <array>

#include "base/error.h"
#include "plan/plan.h"

namespace lodger {
namespace {

// "blk.3.attn_q.weight" becomes "attn_q".
std::string_view RoleOf(const Tensor& tensor) {
  const std::string_view stem = std::string_view(tensor.name).substr(0, tensor.name.rfind('.'));
  return stem.substr(stem.rfind('.') + 1);
}

std::string Name(BufferId id) { return Concat("b", id); }
std::string Name(const Tensor& tensor) { return Concat(tensor.name, "[", FormatOf(tensor.type).name, "]"); }
std::string Plus(const Tensor* bias) { return bias != nullptr ? " + bias" : ""; }
std::string Onto(BufferId residual) { return residual == kNoBuffer ? "" : Name(residual) + " + "; }

std::string Activated(Activation activation, const std::string& x) {
  constexpr std::array<std::string_view, 6> kNames = {"", "silu", "gelu", "gelu_tanh", "sigmoid", "tanh"};
  if (activation.kind == Activation::kNone) return x;
  if (activation.limit != 1) return Concat("soft_cap(", x, ", ", activation.limit, ")");
  return Concat(kNames[activation.kind], "(", x, ")");
}

std::string Normed(const Norm& norm, BufferId input) {
  if (norm.size == 0) return Name(input);
  return Concat(norm.centred ? "layer_norm(" : "rms(", Name(input), ")",
                norm.weight != nullptr ? " * " + norm.weight->name : "", Plus(norm.bias));
}

std::string Text(const EmbedStep& step) {
  return Concat(Name(step.output), " = ", Name(*step.table), step.spec.on_disk ? ", read from the file" : "");
}

std::string Text(const NormStep& step) {
  return Concat(Name(step.output), " = ", Onto(step.residual), Normed(step.norm, step.input),
                step.gate == kNoBuffer ? "" : " * " + Name(step.gate));
}

std::string Text(const LinearStep& step) {
  const bool normed = step.norm.size > 0;
  const auto product = [&](const Projection& projection) {
    return Activated(projection.activation, Concat(Name(*projection.weight), "(", normed ? "x" : Name(step.input), ")",
                                                   Plus(projection.bias)));
  };
  std::string text = normed ? Concat("x = ", Normed(step.norm, step.input), "; ") : "";
  const std::vector<Projection>& all = step.projections;
  if (step.gated) return Concat(text, Name(all[0].output), " = ", product(all[0]), " * ", product(all[1]));
  for (const Projection& projection : all) {
    text += Concat(&projection == all.data() ? "" : ", ", Name(projection.output), " = ", Onto(projection.residual),
                   product(projection));
  }
  return text;
}

std::string Text(const RopeStoreStep& step) {
  const auto turned = [&](const Norm& norm, BufferId id) {
    return step.rope < 0 ? Name(id) : Concat("rope(", Normed(norm, id), ")");
  };
  std::string text =
      step.queries == kNoBuffer ? "" : Concat(Name(step.rotated_queries), " = ", turned(step.query_norm, step.queries));
  if (step.state < 0) return text;
  return Concat(text, text.empty() ? "" : ", ", "kv", step.state, " <- ", turned(step.key_norm, step.keys), " ",
                Normed(step.value_norm, step.values));
}

std::string Text(const AttentionStep& step) {
  return Concat(Name(step.output), " = ", step.spec.heads, " heads of ", Name(step.queries), " over kv", step.state);
}

std::string Text(const ConvolveStep& step) {
  return Concat(Name(step.output), " = ",
                Activated(step.activation, Concat(Name(*step.weight), "(", Name(step.input), ")", Plus(step.bias))));
}

std::string Text(const ScanStep& step) {
  return Concat(Name(step.output), " = delta rule on ", step.spec.value_heads, " heads of ", Name(step.mixed),
                ", decay ", Name(step.decays), ", strength ", Name(step.strengths));
}

std::string Text(const ExpertsStep& step) {
  const ExpertWeights& weights = step.weights;
  const auto product = [&](const Tensor* first) { return Concat(Name(*first), "(", Name(step.input), ")"); };
  return Concat(Name(step.output), " = ", Onto(step.residual), step.spec.used, " of ", weights.gate.size(), " by ",
                Name(step.scores), ": ", Name(*weights.down[0]), "(",
                Activated(step.spec.activation, product(weights.gate[0])), " * ", product(weights.up[0]), ")");
}

std::string Text(const ElementwiseStep& step) {
  const std::string start = Concat(Name(step.output), " = ", Activated(step.activation, Name(step.first)));
  switch (step.operation) {
    case Operation::kScale:
      return Concat(start, " * ", step.factor);
    case Operation::kSlice:
      return Concat(start, " from ", step.first_feature);
    case Operation::kActivate:
      return Concat(start);
    default:
      return Concat(start, step.operation == Operation::kAdd ? " + " : " * ", Name(step.second));
  }
}

std::string_view NameOfKind(const Step& step) {
  constexpr std::array<std::string_view, std::variant_size_v<decltype(step.work)>> kKinds = {
      "embed", "norm", "linear", "rope-store", "attention", "convolve", "scan", "experts", "element-wise"};
  return kKinds[step.work.index()];
}

}  // namespace

std::string Describe(const Step& step, const std::vector<StateSpec>& states) {
  const auto* attention = std::get_if<AttentionStep>(&step.work);
  const int32_t window = attention != nullptr ? states[attention->state].window : 0;
  return Concat(NameOfKind(step), " ", std::visit([](const auto& work) { return Text(work); }, step.work),
                window > 0 ? Concat(", window ", window) : "", step.outputs_only ? "  (output tokens only)" : "");
}

std::string LabelOf(const Step& step) {
  std::string label(NameOfKind(step));
  if (const auto* linear = std::get_if<LinearStep>(&step.work)) {
    for (const Projection& projection : linear->projections) label += Concat(" ", RoleOf(*projection.weight));
  }
  return label;
}

}  // namespace lodger
