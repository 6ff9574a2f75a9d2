// The kernels for AVX2 with FMA and F16C.
#define LODGER_LANES 8
#define LODGER_DOT_PRODUCT 0
#define LODGER_SHORT_PRODUCT 1

#include "backend/cpu/isa/x86.h"

namespace lodger::cpu {
namespace {
constexpr int kAccumulators = 12;
constexpr int kFewSums = 8;
constexpr int kQuantizedTileTokens = 4;
constexpr int kFloatTileTokens = 6;
}  // namespace
}  // namespace lodger::cpu

#include "backend/cpu/kernels/all.h"

namespace lodger::cpu {
extern const KernelSet kAvx2Kernels = AllKernels();
}  // namespace lodger::cpu
