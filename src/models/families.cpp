#include "models/families.h"

#include <array>

#include "models/llama.h"
#include "models/rope.h"

namespace lodger {
namespace {

struct Family {
  std::string_view architecture;
  Value (*build)(Builder&, const Config&);
};

constexpr std::array kFamilies = {
    Family{"llama", Llama},
};

}  // namespace

Graph BuildGraph(std::string_view architecture, const Json& config, const TensorSet& tensors) {
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.architecture == architecture) {
      const Config settings(config);
      Builder builder(tensors);
      Graph graph = builder.Finish(family.build(builder, settings));
      graph.trained_context = settings.Count("max_position_embeddings");
      graph.max_context = RopeContextLimit(settings);
      return graph;
    }
    known += Concat(known.empty() ? "" : ", ", family.architecture);
  }
  Fail(ErrorCode::kUnsupported, "The architecture ", Quoted(architecture), " is not supported. Lodger runs: ", known,
       ".");
}

}  // namespace lodger
