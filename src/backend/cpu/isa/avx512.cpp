// The kernels for AVX-512 with VNNI.
#define LODGER_LANES 16
#define LODGER_DOT_PRODUCT 1

#include "backend/cpu/isa/x86.h"

namespace lodger::cpu {
namespace {
constexpr int kAccumulators = 24;
constexpr int kFewSums = 1;
constexpr int kQuantizedTileTokens = 6;
constexpr int kFloatTileTokens = 8;
}  // namespace
}  // namespace lodger::cpu

#include "backend/cpu/kernels/all.h"

namespace lodger::cpu {
#ifdef LODGER_EMULATED
extern const KernelSet kEmulatedAvx512Kernels = AllKernels();
#else
extern const KernelSet kAvx512Kernels = AllKernels();
#endif
}  // namespace lodger::cpu
