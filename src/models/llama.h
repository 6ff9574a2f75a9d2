#pragma once

#include "graph/builder.h"
#include "models/config.h"

namespace lodger {

// Llama 2 and 3.x, Mistral and SmolLM2. Gives the logits.
Value Llama(Builder& builder, const Config& config);

}  // namespace lodger
