#include "backend/cuda/modules.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/error.h"

namespace lodger::cuda {

// The build defines it. The images of a kernel lie together, in the order of kTargets.
std::span<const std::byte> EmbeddedImage(size_t index);

namespace {

constexpr std::array kEntryNames = {
#define LODGER_KERNEL(name, file, arguments, variant) "Lodger" #name,
#include "backend/gpu/kernels/list.h"
#undef LODGER_KERNEL
};

constexpr Target kTargets[] = {LODGER_CUDA_TARGET_LIST};

}  // namespace

std::string Target::Name() const { return Concat(is_ptx ? "PTX for compute_" : "cubins for sm_", capability); }

std::vector<Target> TargetsFor(int capability) {
  std::vector<Target> targets;
  for (const Target& target : kTargets) {
    // A cubin runs only within its generation.
    if (target.capability <= capability && (target.is_ptx || target.capability / 10 == capability / 10)) {
      targets.push_back(target);
    }
  }
  std::ranges::sort(targets, {}, [](const Target& target) { return std::pair(target.is_ptx, -target.capability); });
  return targets;
}

Modules::Modules(const Context& context, std::vector<Target> targets)
    : context_(context), targets_(std::move(targets)), loaded_(kEntryNames.size()) {}

Modules::~Modules() {
  context_.Quietly([&] {
    for (const Loaded& loaded : loaded_) {
      if (loaded.module != nullptr) context_.driver().unload_module(loaded.module);
    }
  });
}

CUfunction Modules::Function(gpu::Kernel kernel) {
  const auto index = static_cast<size_t>(kernel);
  Loaded& loaded = loaded_[index];
  if (loaded.module == nullptr) loaded.module = Load(index);
  if (loaded.function == nullptr) {
    CUfunction function = nullptr;
    context_.Check(context_.driver().get_function(&function, loaded.module, kEntryNames[index]),
                   Concat("loading the kernel ", kEntryNames[index]));
    loaded.function = function;
  }
  return loaded.function;
}

// A Jetson may refuse the cubin of a desktop GPU of its generation, and then PTX is next.
CUmodule Modules::Load(size_t kernel) const {
  CUmodule module = nullptr;
  CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
  for (const Target& target : targets_) {
    result = context_.driver().load_module(&module, EmbeddedImage(kernel * std::size(kTargets) + target.number).data());
    if (result != CUDA_ERROR_NO_BINARY_FOR_GPU) break;
  }
  context_.Check(result, Concat("loading the kernel ", kEntryNames[kernel]));
  return module;
}

}  // namespace lodger::cuda
