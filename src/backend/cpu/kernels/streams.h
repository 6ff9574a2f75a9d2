// Reads panels side by side, prefetching ahead of each.
#pragma once

#include "backend/cpu/kernels/vector.h"

namespace lodger::cpu {
namespace {

enum class Into : uint8_t { kSecondLevel = 2, kFirstLevel = 3 };

template <int kBytes, Into kCache = Into::kFirstLevel>
LODGER_INLINE void Prefetch(uintptr_t address) {
  LODGER_UNROLL
  for (int at = 0; at < kBytes; at += kLineBytes) {
    // A number, because the address may lie past any object, which a pointer may not.
    __builtin_prefetch(reinterpret_cast<const void*>(address + at), 0, static_cast<int>(kCache));
  }
}

// How many of a panel's vectors a kernel for few tokens works on at once. A core that runs its instructions in order
// needs several sums under way, or it waits for each result. On AVX2 the vectors share the input's broadcasts.
template <int kTokens>
inline constexpr int kAbreast = Most(1, Least(kParts, kFewSums / kTokens));

// Calls visit(panel, bytes) for the kBytes at `offset` in each panel. It prefetches as many further on, and past the
// panels' end, the start of the next ones.
template <int kBytes, class Visit>
LODGER_INLINE void AcrossPanels(const ProductArgs& args, size_t offset, Visit visit) {
  const size_t panel_bytes = args.panels.panel_bytes;
  const size_t further = offset + args.prefetch_bytes;
  const bool past_end = further >= panel_bytes;
  uintptr_t ahead = past_end ? reinterpret_cast<uintptr_t>(args.next.data) + further - panel_bytes
                             : reinterpret_cast<uintptr_t>(args.panels.data) + further;
  const size_t ahead_stride = past_end ? args.next.panel_bytes : panel_bytes;
  const std::byte* bytes = args.panels.data + offset;
  for (int panel = 0, count = args.panels.count; panel < count; ++panel, ahead += ahead_stride) {
    Prefetch<kBytes>(ahead);
    visit(panel, bytes + panel * panel_bytes);
  }
}

}  // namespace
}  // namespace lodger::cpu
