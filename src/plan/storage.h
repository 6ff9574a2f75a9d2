// The units in which buffers and state are stored.
#pragma once

#include <cstdint>

#include "quant/weight_type.h"

namespace lodger {

inline constexpr int32_t kPageTokens = 64;    // positions in a page of state
inline constexpr int32_t kRowAlignment = 32;  // floats

enum class KvType : uint8_t { kF16, kQ8_0 };  // NOLINT(readability-identifier-naming)

constexpr WeightType StorageOf(KvType kv) { return kv == KvType::kF16 ? WeightType::kF16 : WeightType::kQ8_0; }

}  // namespace lodger
