// Where each field of a block lies in GGUF's bytes. SplitBlock, in codec.h, is the other direction.
#pragma once

#include <cstddef>

#include "quant/codec.h"

namespace lodger {

// The inverse of SplitBlock, for the block formats that CanEncode.
void JoinBlock(WeightType type, const BlockFields& fields, std::byte* block);

}  // namespace lodger
