// Rotary position embeddings and their scalings, as Transformers defines them.
#pragma once

#include "graph/graph.h"
#include "models/config.h"

namespace lodger {

// `key` names the group of settings.
RopeSpec ReadRope(const Config& config, std::string_view key, int32_t head_size);

// Sets max_context and long_after, the lengths at which a scaling changes its frequencies.
void SetRopeLengths(const Config& config, Graph& graph);

}  // namespace lodger
