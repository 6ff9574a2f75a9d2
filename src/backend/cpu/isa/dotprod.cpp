// The kernels for Arm with the dot product extension.
#define LODGER_DOT_PRODUCT 1
#define LODGER_MATRIX_PRODUCT 0

#include "backend/cpu/isa/arm.h"

namespace lodger::cpu {
namespace {
constexpr int kQuantizedTileTokens = 4;
}  // namespace
}  // namespace lodger::cpu

#include "backend/cpu/kernels/all.h"

namespace lodger::cpu {
extern const KernelSet kDotprodKernels = AllKernels();
}  // namespace lodger::cpu
