// Where each field of a block lies in GGUF's bytes. SplitBlock, in codec.h, is the other direction.
#pragma once

#include <cstddef>
#include <cstdint>

#include "quant/codec.h"

namespace lodger {

// The scale of a block that cannot hold its weights. It makes every one of them NaN.
inline constexpr uint16_t kNanHalf = 0x7e00;

constexpr bool IsFiniteHalf(uint16_t half) { return (half & 0x7c00) != 0x7c00; }

// The inverse of SplitBlock, for the block formats that EncodeBySearch writes.
void JoinBlock(WeightType type, const BlockFields& fields, std::byte* block);

}  // namespace lodger
