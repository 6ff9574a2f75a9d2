// kernels/arguments.h, for the host.
#pragma once

#include <array>
#include <cstdint>

#include "graph/activation.h"
#include "plan/storage.h"

namespace lodger::gpu {

using uint = uint32_t;  // NOLINT(readability-identifier-naming): as GLSL spells it

#define CONSTANT inline constexpr
#define PURE constexpr
#include "backend/gpu/kernels/arguments.h"
#undef PURE
#undef CONSTANT

static_assert(kPagePositions == kPageTokens && StrideOf(1) == kRowAlignment);
static_assert(kSilu == Activation::kSilu && kGelu == Activation::kGelu && kGeluTanh == Activation::kGeluTanh &&
              kSigmoid == Activation::kSigmoid && kTanh == Activation::kTanh);

constexpr uint FormatWordOf(WeightType type) {
#define LODGER_ITEM(format, unused) format,
  constexpr std::array<uint, kWeightFormats.size()> kWords = {FLOAT_FORMATS(LODGER_ITEM, )
                                                                  QUANTISED_FORMATS(LODGER_ITEM, )};
#undef LODGER_ITEM
  return kWords[static_cast<size_t>(type)];
}

inline constexpr size_t kWordBytes = sizeof(uint);

}  // namespace lodger::gpu
