// The kernels for Arm with the dot product and the int8 matrix multiplication extensions.
#define LODGER_DOT_PRODUCT 1
#define LODGER_MATRIX_PRODUCT 1

#include "backend/cpu/isa/arm.h"

namespace lodger::cpu {
namespace {
constexpr int kQuantizedTileTokens = 6;
}  // namespace
}  // namespace lodger::cpu

#include "backend/cpu/kernels/all.h"

namespace lodger::cpu {
extern const KernelSet kI8mmKernels = AllKernels();
}  // namespace lodger::cpu
