// How a core draws the most from memory when there are few tokens. It changes no bits.
#pragma once

#include "backend/cpu/kernel_set.h"
#include "platform/cpu.h"

namespace lodger::cpu {

struct Streaming {
  int streams;  // panels, or pages of state, that are read side by side
  int prefetch_bytes;
};

// On Zen 5 one stream draws up to a quarter more than several; on Ice Lake it is the other way round.
inline constexpr Streaming kOneStream = {1, 8192};
inline constexpr Streaming kManyStreams = {kMaxTaskPanels, 1024};

inline Streaming BestStreaming() { return DetectCpu().amd ? kOneStream : kManyStreams; }

}  // namespace lodger::cpu
