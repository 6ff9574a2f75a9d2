// The compiled kernels in the library, and those of them that a context has loaded.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "backend/cuda/context.h"
#include "backend/gpu/device.h"

namespace lodger::cuda {

// What every kernel has been compiled to. A capability of 8.6 is written 86.
struct Target {
  int capability = 0;
  bool is_ptx = false;
  size_t number = 0;  // among the build's

  std::string Name() const;
};

constexpr int kOldestCapability = 75;
// The driver compiles PTX itself, and cannot read that of a later compiler.
constexpr int kOldestDriverForPtx = CUDA_VERSION;

// Those that a GPU can run, the best first.
std::vector<Target> TargetsFor(int capability);

// Each kernel is a module, so that a model pays for no others, in memory or in the driver's compiling.
class Modules {
 public:
  Modules(const Context& context, std::vector<Target> targets);
  ~Modules();
  Modules(const Modules&) = delete;
  Modules& operator=(const Modules&) = delete;

  // The context must be current.
  CUfunction Function(gpu::Kernel kernel);

 private:
  struct Loaded {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
  };

  CUmodule Load(size_t kernel) const;

  const Context& context_;
  std::vector<Target> targets_;
  std::vector<Loaded> loaded_;
};

}  // namespace lodger::cuda
