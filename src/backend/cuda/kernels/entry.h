// One line of gpu/kernels/list.h as a CUDA kernel, after prelude.h. It takes, and then forgets, LODGER_NAME,
// LODGER_FILE (the path to include), LODGER_ARGUMENTS, LODGER_VARIANT and LODGER_SM (a capability, such as 75).

#define LODGER_GENERATION LODGER_JOIN(sm, LODGER_SM)
namespace lodger::cuda::kernels::LODGER_GENERATION {

struct LODGER_JOIN(BodyOf, LODGER_NAME) : Frame<LODGER_ARGUMENTS> {
  CONSTANT uint kVariant = LODGER_VARIANT;
#include LODGER_FILE
};

// Room for two groups leaves a thread every register. Told nothing, the assembler would spill to fit more groups.
LODGER_ENTRY(kThreads, 2)
void LODGER_JOIN(Lodger, LODGER_NAME)(const uint* batch, uint* arena, const float* constants, uint* data,
                                      const LODGER_GRID_CONSTANT LODGER_ARGUMENTS args) {
  static_assert(sizeof(args) <= 128, "Launch::arguments has no more");
  LODGER_JOIN(BodyOf, LODGER_NAME){{args, {batch}, arena, {constants}, data}}.Main();
}

}  // namespace lodger::cuda::kernels::LODGER_GENERATION

#undef LODGER_GENERATION
#undef LODGER_NAME
#undef LODGER_FILE
#undef LODGER_ARGUMENTS
#undef LODGER_VARIANT
#undef LODGER_SM
