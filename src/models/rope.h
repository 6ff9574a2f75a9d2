// Rotary position embeddings and their scalings, as Transformers defines them.
#pragma once

#include "graph/graph.h"
#include "models/config.h"

namespace lodger {

RopeSpec ReadRope(const Config& config, int32_t head_size);

// The longest context for which ReadRope's frequencies are the model's own, or 0 if they always are.
int32_t RopeContextLimit(const Config& config);

}  // namespace lodger
