#include "plan/planner.h"

#include <algorithm>
#include <map>

#include "base/checked.h"
#include "plan/fusion.h"
#include "plan/ports.h"

namespace lodger {
namespace {

// Gives a buffer to each value that still exists after fusion.
void NumberBuffers(const Graph& graph, const std::vector<Ports>& ports, Plan& plan) {
  std::vector<BufferId> buffer_of(graph.nodes.size(), kNoBuffer);
  for (const Ports& step : ports) {
    for (BufferId* id : step.inputs) *id = buffer_of[*id];
    for (BufferId* id : step.outputs) {
      const int32_t features = graph.nodes[*id].features;
      *id = buffer_of[*id] = static_cast<BufferId>(plan.buffers.size());
      plan.buffers.push_back({features, RoundUp(features, kRowAlignment)});
    }
  }
  plan.output = buffer_of[graph.output];
}

void MarkOutputsOnly(const std::vector<Ports>& ports, Plan& plan) {
  std::vector<bool> for_all(plan.buffers.size());
  for (size_t i = ports.size(); i-- > 0;) {
    bool all = ports[i].writes_state;
    for (const BufferId* id : ports[i].outputs) all = all || for_all[*id];
    plan.steps[i].outputs_only = !all;
    for (const BufferId* id : ports[i].inputs) for_all[*id] = for_all[*id] || all;
  }
}

void SizeBatch(Plan& plan) {
  constexpr size_t kMaxBufferBytes = size_t{8} << 20;
  PlanOptions& options = plan.options;
  if (!plan.causal()) {
    options.max_outputs = options.max_tokens = std::max(options.max_tokens, options.context);
    return;
  }
  // An expert gets few of a batch's tokens, and its weights are read once for them.
  const auto is_experts = [](const Step& step) { return std::holds_alternative<ExpertsStep>(step.work); };
  if (std::any_of(plan.steps.begin(), plan.steps.end(), is_experts)) options.max_tokens *= 2;
  // A wide model takes fewer tokens at once, so that its working memory stays small. It has enough work in each.
  for (const Buffer& buffer : plan.buffers) {
    if (&buffer == &plan.buffers[plan.output]) continue;
    while (sizeof(float) * buffer.stride * options.max_tokens > kMaxBufferBytes &&
           options.max_tokens / 2 >= options.max_outputs) {
      options.max_tokens /= 2;
    }
  }
}

void RequirePositions(const Graph& graph, int32_t context) {
  for (const Node& node : graph.nodes) {
    if (node.operation == Operation::kEmbed && node.embed.index == EmbedSpec::kPosition &&
        node.weight->rows < context) {
      Fail(ErrorCode::kUnsupported, "The model knows ", Grouped(node.weight->rows),
           " positions, so it cannot run with a context of ", Grouped(context), " tokens. Ask for a shorter context.");
    }
  }
}

// Puts each buffer in the first gap that holds it.
void LayOutBuffers(const std::vector<Ports>& ports, Plan& plan) {
  std::vector<size_t> last_read(plan.buffers.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    for (const BufferId* id : ports[i].inputs) last_read[*id] = i;
  }
  last_read[plan.output] = ports.size();

  struct Tenant {
    size_t end;
    size_t last_step;
  };
  std::map<size_t, Tenant> tenants;  // by offset
  for (size_t i = 0; i < ports.size(); ++i) {
    std::erase_if(tenants, [&](const auto& entry) { return entry.second.last_step < i; });
    const size_t rows = plan.steps[i].outputs_only ? plan.options.max_outputs : plan.options.max_tokens;
    for (const BufferId* id : ports[i].outputs) {
      Buffer& buffer = plan.buffers[*id];
      const size_t size = rows * buffer.stride;
      for (const auto& [offset, tenant] : tenants) {
        if (buffer.offset + size <= offset) break;
        buffer.offset = tenant.end;
      }
      tenants[buffer.offset] = {buffer.offset + size, last_read[*id]};
      plan.arena_floats = std::max(plan.arena_floats, buffer.offset + size);
    }
  }
}

}  // namespace

void LayOutRecurrentState(Plan& plan) {
  plan.recurrent_floats = 0;
  for (Step& step : plan.steps) {
    if (auto* convolve = std::get_if<ConvolveStep>(&step.work)) {
      convolve->state_offset = plan.recurrent_floats;
      // A convolution of one tap remembers nothing, but it too gets a block.
      plan.recurrent_floats +=
          std::max<size_t>(convolve->weight->columns - 1, 1) * plan.buffers[convolve->input].stride;
    } else if (auto* scan = std::get_if<ScanStep>(&step.work)) {
      scan->state_offset = plan.recurrent_floats;
      plan.recurrent_floats += scan->spec.value_heads * scan->head_floats();
    }
  }
}

Plan MakePlan(const Graph& graph, const PlanOptions& options, const StepFilter& accepts) {
  for (const StateSpec& state : graph.states) {
    if (options.kv == KvType::kQ8_0 && state.head_size % FormatOf(WeightType::kQ8_0).block_weights != 0) {
      Fail(ErrorCode::kUnsupported, "A q8_0 KV cache needs a head size that 32 divides, and this model's is ",
           state.head_size, ". Use f16.");
    }
  }
  RequirePositions(graph, options.context);
  Plan plan{.options = options,
            .steps = FuseSteps(graph, accepts),
            .ropes = graph.ropes,
            .states = graph.states,
            .parts = graph.parts,
            .vocabulary = graph.vocabulary,
            .long_after = graph.long_after};
  for (StateSpec& state : plan.states) {
    if (state.window >= options.context) state.window = 0;
  }
  const std::vector<Ports> ports = PortsOf(plan.steps);
  NumberBuffers(graph, ports, plan);
  MarkOutputsOnly(ports, plan);
  SizeBatch(plan);
  LayOutRecurrentState(plan);
  LayOutBuffers(ports, plan);
  return plan;
}

}  // namespace lodger
