// The kernels for AVX2 with AVX-VNNI.
#define LODGER_LANES 8
#define LODGER_DOT_PRODUCT 1

#include "backend/cpu/isa/x86.h"

namespace lodger::cpu {
namespace {
constexpr int kAccumulators = 12;
constexpr int kFewSums = 1;
constexpr int kQuantizedTileTokens = 6;
constexpr int kFloatTileTokens = 6;
}  // namespace
}  // namespace lodger::cpu

#include "backend/cpu/kernels/all.h"

namespace lodger::cpu {
#ifdef LODGER_EMULATED
extern const KernelSet kEmulatedAvxVnniKernels = AllKernels();
#else
extern const KernelSet kAvxVnniKernels = AllKernels();
#endif
}  // namespace lodger::cpu
