// The kernels for Armv8.0, which multiplies bytes into 16 bits.
#define LODGER_DOT_PRODUCT 0
#define LODGER_MATRIX_PRODUCT 0

#include "backend/cpu/isa/arm.h"

namespace lodger::cpu {
namespace {
constexpr int kQuantizedTileTokens = 3;
}  // namespace
}  // namespace lodger::cpu

#include "backend/cpu/kernels/all.h"

namespace lodger::cpu {
extern const KernelSet kNeonKernels = AllKernels();
}  // namespace lodger::cpu
