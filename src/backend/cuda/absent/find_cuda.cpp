// Takes the back end's place in a build that had no compiler for its kernels.
#include "backend/cuda/find_cuda.h"

namespace lodger::cuda {

bool InBuild() { return false; }

gpu::Survey FindCudaDevices() {
  return {.absence = "CUDA is not in this build. Install a released wheel, or see docs/building.md."};
}

}  // namespace lodger::cuda
