#include "models/families.h"

#include <array>

#include "models/family_list.h"
#include "models/rope.h"

namespace lodger {
namespace {

struct Family {
  std::string_view architecture;
  Value (*build)(Builder&, const Config&);
};

constexpr std::array kFamilies = {
    Family{"bert", Bert},     Family{"gemma3", Gemma3},     Family{"gemma4", Gemma4},   Family{"lfm2", Lfm2},
    Family{"llama", Llama},   Family{"phi3", Phi3},         Family{"qwen2", Llama},     Family{"qwen3", Qwen3},
    Family{"qwen35", Qwen35}, Family{"qwen3moe", Qwen3Moe}, Family{"smollm3", SmolLm3},
};

Graph BuildFamily(const Family& family, const Config& config, const TensorSet& tensors) {
  try {
    Builder builder(tensors);
    Graph graph = builder.Finish(family.build(builder, config));
    graph.trained_context = config.Count("max_position_embeddings");
    // Without RoPE, positions come from a table, which ends.
    if (!config.Has("rope_parameters")) graph.max_context = graph.trained_context;
    SetRopeLengths(config, graph);
    return graph;
  } catch (const Error& error) {
    // Json blames its caller for a value of the wrong kind.
    if (error.code() != ErrorCode::kInvalidArgument) throw;
    Fail(ErrorCode::kBadModel, "In the model's configuration: ", error.what());
  }
}

}  // namespace

Graph BuildGraph(std::string_view architecture, const Json& config, const TensorSet& tensors) {
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.architecture == architecture) return BuildFamily(family, Config(config), tensors);
    known += Concat(known.empty() ? "" : ", ", family.architecture);
  }
  Fail(ErrorCode::kUnsupported, "The architecture ", Quoted(architecture), " is not supported. Lodger runs: ", known,
       ".");
}

}  // namespace lodger
