#include "plan/plan.h"

#include <set>

#include "base/error.h"

namespace lodger {
namespace {

// "blk.3.attn_q.weight" becomes "attn_q".
std::string_view RoleOf(const Tensor& tensor) {
  const std::string_view stem = std::string_view(tensor.name).substr(0, tensor.name.rfind('.'));
  return stem.substr(stem.rfind('.') + 1);
}

std::string Name(BufferId id) { return Concat("b", id); }
std::string Name(const Tensor& tensor) { return Concat(tensor.name, "[", FormatOf(tensor.type).name, "]"); }

std::string Normed(const Norm& norm, BufferId input) {
  return norm.weight == nullptr ? Name(input) : Concat("rms(", Name(input), ") * ", norm.weight->name);
}

std::string Text(const EmbedStep& step) { return Concat(Name(step.output), " = ", Name(*step.table)); }
std::string Text(const NormStep& step) { return Concat(Name(step.output), " = ", Normed(step.norm, step.input)); }

std::string Text(const LinearStep& step) {
  const bool normed = step.norm.weight != nullptr;
  const auto product = [&](const Projection& projection) {
    return Concat(Name(*projection.weight), "(", normed ? "x" : Name(step.input), ")",
                  projection.bias != nullptr ? " + bias" : "");
  };
  std::string text = normed ? Concat("x = ", Normed(step.norm, step.input), "; ") : "";
  const std::vector<Projection>& all = step.projections;
  if (step.gated) return Concat(text, Name(all[0].output), " = silu(", product(all[0]), ") * ", product(all[1]));
  for (const Projection& projection : all) {
    text += Concat(&projection == all.data() ? "" : ", ", Name(projection.output), " = ",
                   projection.residual == kNoBuffer ? "" : Name(projection.residual) + " + ", product(projection));
  }
  return text;
}

std::string Text(const RopeStoreStep& step) {
  const auto turned = [&](BufferId id) { return step.rope < 0 ? Name(id) : Concat("rope(", Name(id), ")"); };
  std::string text = step.queries == kNoBuffer ? "" : Concat(Name(step.rotated_queries), " = ", turned(step.queries));
  if (step.state < 0) return text;
  return Concat(text, text.empty() ? "" : ", ", "kv", step.state, " <- ", turned(step.keys), " ", Name(step.values));
}

std::string Text(const AttentionStep& step) {
  return Concat(Name(step.output), " = ", step.spec.heads, " heads of ", Name(step.queries), " over kv", step.state,
                step.spec.window > 0 ? Concat(", window ", step.spec.window) : "");
}

std::string Text(const ElementwiseStep& step) {
  if (step.operation == Operation::kSilu) return Concat(Name(step.output), " = silu(", Name(step.first), ")");
  return Concat(Name(step.output), " = ", Name(step.first), step.operation == Operation::kAdd ? " + " : " * ",
                Name(step.second));
}

std::string_view KindOf(const Step& step) {
  constexpr std::array<std::string_view, std::variant_size_v<decltype(step.work)>> kKinds = {
      "embed", "norm", "linear", "rope-store", "attention", "element-wise"};
  return kKinds[step.work.index()];
}

uint64_t BytesOf(const Tensor& tensor) { return tensor.rows * RowBytes(tensor.type, tensor.columns); }

}  // namespace

std::string Describe(const Step& step) {
  return Concat(KindOf(step), " ", std::visit([](const auto& work) { return Text(work); }, step.work),
                step.outputs_only ? "  (output tokens only)" : "");
}

std::string LabelOf(const Step& step) {
  std::string label(KindOf(step));
  if (const auto* linear = std::get_if<LinearStep>(&step.work)) {
    for (const Projection& projection : linear->projections) label += Concat(" ", RoleOf(*projection.weight));
  }
  return label;
}

std::vector<const Tensor*> MatricesOf(const Plan& plan) {
  std::vector<const Tensor*> matrices;
  std::set<const Tensor*> seen;
  const auto add = [&](const Tensor* tensor) {
    if (seen.insert(tensor).second) matrices.push_back(tensor);
  };
  for (const Step& step : plan.steps) {
    if (const auto* linear = std::get_if<LinearStep>(&step.work)) {
      for (const Projection& projection : linear->projections) add(projection.weight);
    }
  }
  for (const Step& step : plan.steps) {
    if (const auto* embed = std::get_if<EmbedStep>(&step.work)) add(embed->table);
  }
  return matrices;
}

MemoryNeeds MemoryNeedsOf(const Plan& plan) {
  MemoryNeeds needs{.work_bytes = plan.arena_floats * sizeof(float)};
  for (const Tensor* matrix : MatricesOf(plan)) needs.weight_bytes += BytesOf(*matrix);
  for (const Step& step : plan.steps) {
    if (const auto* linear = std::get_if<LinearStep>(&step.work)) {
      for (const Projection& projection : linear->projections)
        needs.streamed_weight_bytes += BytesOf(*projection.weight);
    }
  }
  for (const StateSpec& state : plan.states) {
    needs.state_bytes_per_token += uint64_t{2} * state.heads * RowBytes(StorageOf(plan.options.kv), state.head_size);
  }
  return needs;
}

}  // namespace lodger
