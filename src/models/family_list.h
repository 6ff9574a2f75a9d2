// Each family is one function, in a file of its own, that gives the graph's output.
#pragma once

#include "graph/builder.h"
#include "models/config.h"

namespace lodger {

Value Bert(Builder& builder, const Config& config);
Value Gemma3(Builder& builder, const Config& config);
Value Gemma4(Builder& builder, const Config& config);
Value Lfm2(Builder& builder, const Config& config);
Value Llama(Builder& builder, const Config& config);
Value Phi3(Builder& builder, const Config& config);
Value Qwen3(Builder& builder, const Config& config);
Value Qwen35(Builder& builder, const Config& config);
Value Qwen3Moe(Builder& builder, const Config& config);
Value SmolLm3(Builder& builder, const Config& config);

}  // namespace lodger
