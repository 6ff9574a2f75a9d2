// Memory and modules.
#include <algorithm>
#include <cstring>

#include "cuda/driver/state.h"

using namespace lodger::stand_in;

namespace {

std::shared_ptr<Allocation> NewAllocation(const void* out, size_t bytes, bool on_device) {
  Driver& driver = TheDriver();
  RequireGiven(out);
  Require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "the size is 0");
  RequireNoCapture();
  Allocating();
  const size_t room = on_device ? driver.settings.memory - driver.used_bytes[Current().device] : size_t{1} << 36;
  Require(bytes <= room, CUDA_ERROR_OUT_OF_MEMORY);
  auto allocation = std::make_shared<Allocation>(bytes);
  lodger::emulation::FillAsUnwritten(allocation->memory.data(), bytes);
  allocation->context = &Current();
  allocation->on_device = on_device;
  return allocation;
}

// The documentation does not promise that freeing waits, so work that still needs the memory will fail.
void FreeAllocation(uintptr_t address, bool on_device) {
  const auto allocation = Find<Allocation>(reinterpret_cast<void*>(address), CUDA_ERROR_INVALID_VALUE);
  Require(allocation->on_device == on_device, CUDA_ERROR_INVALID_VALUE, "the memory is of the other kind");
  RequireCurrent(*allocation);
  RequireNoCapture();
  Forget(address);
}

const HostKernel* KernelFor(const std::string& name, int architecture) {
  const HostKernel* best = nullptr;
  for (const HostKernel& kernel : HostKernels()) {
    if (name != kernel.name || kernel.architecture > architecture) continue;
    if (!best || kernel.architecture > best->architecture) best = &kernel;
  }
  return best;
}

size_t BytesOf(std::span<const Parameter> parameters) {
  size_t total = 0;
  for (const Parameter& one : parameters) total += -total % one.alignment + one.bytes;
  return total;
}

}  // namespace

Address lodger::stand_in::Resolve(uintptr_t address, size_t bytes, const Context& context) {
  const auto& objects = TheDriver().objects;
  auto found = objects.upper_bound(address);
  const auto allocation = found == objects.begin() ? nullptr : std::dynamic_pointer_cast<Allocation>((--found)->second);
  const size_t offset = allocation ? address - found->first : 0;
  Require(allocation && offset < allocation->memory.size() && bytes <= allocation->memory.size() - offset,
          CUDA_ERROR_INVALID_VALUE, "the range is not within one of the driver's allocations");
  Require(allocation->context == &context, CUDA_ERROR_INVALID_VALUE, "the memory belongs to another context");
  return {allocation, offset};
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return Call(__func__, Needs::kContext, [&] {
    RequireGiven(free);
    RequireGiven(total);
    *total = TheDriver().settings.memory;
    *free = *total - TheDriver().used_bytes[Current().device];
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return Call(__func__, Needs::kContext, [&] {
    const auto allocation = NewAllocation(address, bytes, true);
    *address = Keep(allocation, NewHandle(bytes));
    StandInCounts& counts = TheDriver().counts;
    TheDriver().used_bytes[Current().device] += static_cast<int64_t>(bytes);
    counts.device_bytes += static_cast<int64_t>(bytes);
    counts.peak_device_bytes = std::max(counts.peak_device_bytes, counts.device_bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return Call(__func__, Needs::kContext, [&] { FreeAllocation(address, true); });
}

CUresult cuMemHostAlloc(void** start, size_t bytes, unsigned flags) {
  return Call(__func__, Needs::kContext, [&] {
    Require(flags < 8, CUDA_ERROR_INVALID_VALUE, "the flags are wrong");
    const auto allocation = NewAllocation(start, bytes, false);
    *start = reinterpret_cast<void*>(Keep(allocation, reinterpret_cast<uintptr_t>(allocation->memory.data())));
  });
}

CUresult cuMemFreeHost(void* start) {
  return Call(__func__, Needs::kContext, [&] { FreeAllocation(reinterpret_cast<uintptr_t>(start), false); });
}

CUresult cuModuleLoadData(CUmodule* handle, const void* start) {
  return Call(__func__, Needs::kContext, [&] {
    RequireGiven(handle);
    RequireGiven(start);
    const Settings& settings = TheDriver().settings;
    const auto module = std::make_shared<Module>();
    const Image& image = module->image = ReadImage(start);
    // A cubin runs only within its generation.
    Require(image.architecture <= settings.capability &&
                (image.is_ptx || image.architecture / 10 == settings.capability / 10),
            image.is_ptx ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_NO_BINARY_FOR_GPU);
    Require(image.least_driver <= settings.driver,
            image.is_ptx ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_ERROR_INVALID_IMAGE);
    RequireNoCapture();
    Allocating();
    module->context = &Current();
    Give(handle, module);
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return Call(__func__, Needs::kContext, [&] {
    const auto module = Find<Module>(handle);
    RequireCurrent(*module);
    RequireNoCapture();
    auto& objects = TheDriver().objects;
    for (auto next = objects.begin(); next != objects.end();) {
      const auto& [key, object] = *next++;
      const auto* function = dynamic_cast<Function*>(object.get());
      if (function && function->module == module.get()) Forget(key);
    }
    Forget(handle);
  });
}

CUresult cuModuleGetFunction(CUfunction* handle, CUmodule module_handle, const char* name) {
  return Call(__func__, Needs::kContext, [&] {
    RequireGiven(handle);
    RequireGiven(name);
    const auto module = Find<Module>(module_handle);
    RequireCurrent(*module);
    const std::vector<Entry>& entries = module->image.entries;
    const auto entry = std::find_if(entries.begin(), entries.end(), [&](const Entry& one) { return one.name == name; });
    Require(entry != entries.end(), CUDA_ERROR_NOT_FOUND, "the image has no such entry");
    const auto function = std::make_shared<Function>();
    function->context = module->context;
    function->module = module.get();
    function->entry = *entry;
    function->architecture = module->image.architecture;
    function->kernel = KernelFor(entry->name, function->architecture);
    Require(function->kernel != nullptr, CUDA_ERROR_NOT_SUPPORTED, "the entry has not been compiled for the host");
    Require(BytesOf(function->kernel->parameters) == entry->parameter_bytes, CUDA_ERROR_INVALID_IMAGE,
            "the entry's parameters differ in size between the image and the host");
    Give(handle, function);
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
