#include "vulkan/stand_in/stand_in.h"

#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

namespace lodger::testing {
namespace {

std::string Text(const char* name) {
  const char* value = std::getenv((std::string("VULKAN_STAND_IN_") + name).c_str());
  return value == nullptr ? "" : value;
}

uint64_t Number(const char* name) { return std::strtoull(Text(name).c_str(), nullptr, 10); }

uint32_t VersionOf(const std::string& text) { return VK_MAKE_API_VERSION(0, 1, text.back() - '0', 0); }

enum CardMemory : uint8_t { kOwn, kCoherent, kCached };

struct OpenDevice {
  bool card = false;
  bool lost = false;
};

struct Allocation {
  uint64_t bytes = 0;
  uint32_t type = 0;
  bool card = false;
  char* mapped = nullptr;
  std::vector<char> seen;  // by the host, if the memory is not coherent
};

struct State : VulkanStandIn {
  std::recursive_mutex mutex;
  void* loader = nullptr;
  std::map<VkPhysicalDevice, VkPhysicalDeviceType> kinds;
  std::map<VkDevice, OpenDevice> devices;
  std::map<VkDeviceMemory, Allocation> memory;
  uint64_t first_heap_bytes = 0;
  PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list_matrices = nullptr;
};

// It is never destroyed, since a host may still use Vulkan while it exits.
State& state = *new State{{{.loader = Text("LOADER"),
                            .report = Text("REPORT"),
                            .kinds = Text("KINDS"),
                            .devices = Text("DEVICES"),
                            .api = Text("API"),
                            .loader_api = Text("LOADER_API"),
                            .matrix = Text("MATRIX"),
                            .crash = Text("CRASH"),
                            .driver_version = Number("DRIVER_VERSION"),
                            .shared_bytes = Number("SHARED_BYTES"),
                            .memory = Number("MEMORY"),
                            .wrong_results = Number("WRONG_RESULTS"),
                            .drop_barriers = Number("DROP_BARRIERS"),
                            .fail_allocation = Number("FAIL_ALLOCATION"),
                            .lose_at = Number("LOSE_AT"),
                            .fail_call = Number("FAIL_CALL")}}};
VulkanSettings& settings = state.settings;
VulkanCounts& counts = state.counts;

#define REAL(name) reinterpret_cast<PFN_##name>(dlsym(state.loader, #name))

[[gnu::destructor]] void Report() {
  std::FILE* file = settings.report.empty() ? nullptr : std::fopen(settings.report.c_str(), "w");
  if (file == nullptr) return;
  std::string text;
#define FIELD(name) text += (text.empty() ? "{\"" #name "\": " : ", \"" #name "\": ") + std::to_string(counts.name);
  FIELD(submissions) FIELD(dispatches) FIELD(allocations) FIELD(devices_opened) FIELD(cache_bytes_given);
  FIELD(live_objects) FIELD(live_bytes);
#undef FIELD
  std::fprintf(file, "%s}\n", text.c_str());
  std::fclose(file);
}

void Crash() {
  std::signal(SIGSEGV, SIG_DFL);
  std::raise(SIGSEGV);
}

void LoseDevices() {
  for (auto& [handle, device] : state.devices) device.lost = true;
}

bool IsLost() {
  return std::ranges::any_of(state.devices, [](const auto& entry) { return entry.second.lost; });
}

template <class Function, class... Arguments>
VkResult Fallible(Function function, Arguments... arguments) {
  if (++counts.calls != settings.fail_call) return function(arguments...);
  if (settings.failure == VK_ERROR_DEVICE_LOST) LoseDevices();
  return settings.failure;
}

VkResult Made(VkResult result) {
  if (result == VK_SUCCESS) ++counts.live_objects;
  return result;
}

bool IsCard(VkPhysicalDevice device) {
  return state.kinds.contains(device) && state.kinds[device] == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

VkResult ListDevices(VkInstance instance, uint32_t* count, VkPhysicalDevice* devices) {
  if (settings.crash == "survey") Crash();
  const VkResult result = REAL(vkEnumeratePhysicalDevices)(instance, count, devices);
  if (!settings.devices.empty()) *count = std::min<uint32_t>(*count, std::stoul(settings.devices));
  std::string_view kinds = settings.kinds;
  for (uint32_t index = 0; devices != nullptr && index < *count; ++index) {
    state.kinds.erase(devices[index]);
    if (kinds.empty()) continue;
    state.kinds[devices[index]] = kinds.starts_with("discrete")     ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                  : kinds.starts_with("integrated") ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
                                                                    : VK_PHYSICAL_DEVICE_TYPE_OTHER;
    kinds.remove_prefix(std::min(kinds.find(','), kinds.size() - 1) + 1);
  }
  return result;
}

void GetProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  REAL(vkGetPhysicalDeviceProperties)(device, properties);
  if (state.kinds.contains(device)) properties->deviceType = state.kinds[device];
  if (!settings.api.empty()) properties->apiVersion = VersionOf(settings.api);
  if (settings.driver_version > 0) properties->driverVersion = settings.driver_version;
  if (settings.shared_bytes > 0) properties->limits.maxComputeSharedMemorySize = settings.shared_bytes;
}

VkResult ListMatrices(VkPhysicalDevice device, uint32_t* count, VkCooperativeMatrixPropertiesKHR* shapes) {
  const VkResult result = state.list_matrices(device, count, shapes);
  for (uint32_t index = 0; shapes != nullptr && !settings.matrix.empty() && index < *count; ++index) {
    const char* next = settings.matrix.c_str();
    for (uint32_t* size : {&shapes[index].MSize, &shapes[index].NSize, &shapes[index].KSize}) {
      char* end = nullptr;
      *size = std::strtoul(next, &end, 10);
      next = end + 1;
    }
  }
  return result;
}

void GetMemory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* memory) {
  REAL(vkGetPhysicalDeviceMemoryProperties)(device, memory);
  if (IsCard(device)) {
    memory->memoryHeapCount = 2;
    memory->memoryHeaps[1] = {memory->memoryHeaps[0].size, 0};
    memory->memoryTypeCount = 3;
    memory->memoryTypes[kOwn] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0};
    memory->memoryTypes[kCoherent] = {VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 1};
    memory->memoryTypes[kCached] = {VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1};
  }
  if (settings.memory > 0) memory->memoryHeaps[0].size = settings.memory;
}

// A software driver's own budget would follow what else the machine is doing.
void GetMemoryAndBudget(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2* memory) {
  GetMemory(device, &memory->memoryProperties);
  if (auto* budget = static_cast<VkPhysicalDeviceMemoryBudgetPropertiesEXT*>(memory->pNext)) {
    budget->heapBudget[0] = memory->memoryProperties.memoryHeaps[0].size;
    budget->heapUsage[0] = state.first_heap_bytes;
  }
}

bool InFirstHeap(const Allocation& allocation) { return !allocation.card || allocation.type == kOwn; }

VkResult Allocate(VkDevice device, const VkMemoryAllocateInfo* request, const VkAllocationCallbacks* callbacks,
                  VkDeviceMemory* memory) {
  const Allocation allocation = {request->allocationSize, request->memoryTypeIndex, state.devices[device].card};
  const uint64_t taken = state.first_heap_bytes + (InFirstHeap(allocation) ? allocation.bytes : 0);
  if (++counts.allocations == settings.fail_allocation || (settings.memory > 0 && taken > settings.memory)) {
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  }
  VkMemoryAllocateInfo real = *request;
  if (allocation.card) real.memoryTypeIndex = 0;
  const VkResult result = Made(Fallible(REAL(vkAllocateMemory), device, &real, callbacks, memory));
  if (result != VK_SUCCESS) return result;
  state.memory[*memory] = allocation;
  state.first_heap_bytes = taken;
  counts.live_bytes += allocation.bytes;
  return result;
}

void Free(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* callbacks) {
  const Allocation& allocation = state.memory.at(memory);
  if (InFirstHeap(allocation)) state.first_heap_bytes -= allocation.bytes;
  counts.live_bytes -= allocation.bytes;
  --counts.live_objects;
  state.memory.erase(memory);
  REAL(vkFreeMemory)(device, memory, callbacks);
}

VkResult Map(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size, VkMemoryMapFlags flags,
             void** host) {
  Allocation& allocation = state.memory.at(memory);
  if (allocation.card && allocation.type == kOwn) return VK_ERROR_MEMORY_MAP_FAILED;
  const VkResult result = Fallible(REAL(vkMapMemory), device, memory, offset, size, flags, host);
  if (result != VK_SUCCESS || !allocation.card || allocation.type != kCached) return result;
  allocation.mapped = static_cast<char*>(*host);
  allocation.seen.assign(allocation.bytes, '\xff');
  *host = allocation.seen.data();
  return result;
}

VkResult Invalidate(VkDevice device, uint32_t count, const VkMappedMemoryRange* ranges) {
  const VkResult result = Fallible(REAL(vkInvalidateMappedMemoryRanges), device, count, ranges);
  for (const VkMappedMemoryRange* range = ranges; result == VK_SUCCESS && range < ranges + count; ++range) {
    Allocation& allocation = state.memory.at(range->memory);
    std::memcpy(allocation.seen.data() + range->offset, allocation.mapped + range->offset, range->size);
  }
  return result;
}

VkResult MakeModule(VkDevice device, const VkShaderModuleCreateInfo* request, const VkAllocationCallbacks* callbacks,
                    VkShaderModule* module) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kAdd = 129;
  constexpr uint32_t kSubtract = 131;
  std::vector<uint32_t> code(request->pCode, request->pCode + request->codeSize / 4);
  for (size_t at = kHeaderWords; settings.wrong_results != 0 && at < code.size(); at += code[at] >> 16) {
    if ((code[at] & 0xffff) == kAdd) code[at] += kSubtract - kAdd;
  }
  VkShaderModuleCreateInfo real = *request;
  real.pCode = code.data();
  return Made(Fallible(REAL(vkCreateShaderModule), device, &real, callbacks, module));
}

VkResult Submit(VkQueue queue, uint32_t count, const VkSubmitInfo* work, VkFence fence) {
  if (!settings.crash.empty()) Crash();
  if (IsLost()) return VK_ERROR_DEVICE_LOST;
  if (++counts.submissions == settings.lose_at) LoseDevices();
  return Fallible(REAL(vkQueueSubmit), queue, count, work, fence);
}

VkResult UnlessLost(VkResult result) { return IsLost() ? VK_ERROR_DEVICE_LOST : result; }

// Gives a lambda the type of a Vulkan function, and makes it hold the lock.
template <class Lambda, class Result, class... Arguments>
PFN_vkVoidFunction Hook(Result (*)(Arguments...), Lambda) {
  return reinterpret_cast<PFN_vkVoidFunction>(+[](Arguments... arguments) -> Result {
    const std::scoped_lock lock(state.mutex);
    return Lambda()(arguments...);
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define HOOK(function, ...) \
  if (name == #function) return Hook(PFN_##function(), __VA_ARGS__)
#define REPLACE(function, own) HOOK(function, [](auto... all) { return own(all...); })
#define FALLIBLE(function) HOOK(function, [](auto... all) { return Fallible(REAL(function), all...); })
#define CREATES(function) HOOK(function, [](auto... all) { return Made(Fallible(REAL(function), all...)); })
#define DESTROYS(function) HOOK(function, [](auto... all) { return --counts.live_objects, REAL(function)(all...); })
#define OBJECT(type)       \
  CREATES(vkCreate##type); \
  DESTROYS(vkDestroy##type)
// NOLINTEND(bugprone-macro-parentheses)

// Null for a function that is passed on as it is.
PFN_vkVoidFunction DeviceHook(std::string_view name) {
  OBJECT(Buffer);
  OBJECT(CommandPool);
  OBJECT(DescriptorPool);
  OBJECT(DescriptorSetLayout);
  OBJECT(Fence);
  OBJECT(PipelineLayout);
  CREATES(vkCreateComputePipelines);
  DESTROYS(vkDestroyPipeline);
  DESTROYS(vkDestroyPipelineCache);
  DESTROYS(vkDestroyShaderModule);
  FALLIBLE(vkAllocateCommandBuffers);
  FALLIBLE(vkAllocateDescriptorSets);
  FALLIBLE(vkBeginCommandBuffer);
  FALLIBLE(vkBindBufferMemory);
  FALLIBLE(vkEndCommandBuffer);
  FALLIBLE(vkResetFences);
  HOOK(vkCmdDispatch, [](auto... all) {
    ++counts.dispatches;
    REAL(vkCmdDispatch)(all...);
  });
  HOOK(vkCmdPipelineBarrier, [](auto... all) {
    ++counts.barriers;
    if (settings.drop_barriers == 0) REAL(vkCmdPipelineBarrier)(all...);
  });
  REPLACE(vkAllocateMemory, Allocate);
  REPLACE(vkCreateShaderModule, MakeModule);
  REPLACE(vkFreeMemory, Free);
  REPLACE(vkInvalidateMappedMemoryRanges, Invalidate);
  REPLACE(vkMapMemory, Map);
  REPLACE(vkQueueSubmit, Submit);
  HOOK(vkWaitForFences, [](auto... all) { return UnlessLost(Fallible(REAL(vkWaitForFences), all...)); });
  HOOK(vkDeviceWaitIdle, [](VkDevice device) { return UnlessLost(REAL(vkDeviceWaitIdle)(device)); });
  HOOK(vkCreatePipelineCache, [](VkDevice device, const VkPipelineCacheCreateInfo* request, auto... rest) {
    counts.cache_bytes_given = request->initialDataSize;
    return Made(Fallible(REAL(vkCreatePipelineCache), device, request, rest...));
  });
  HOOK(vkGetBufferMemoryRequirements, [](VkDevice device, VkBuffer buffer, VkMemoryRequirements* needs) {
    REAL(vkGetBufferMemoryRequirements)(device, buffer, needs);
    if (state.devices[device].card) needs->memoryTypeBits = 7;
  });
  return nullptr;
}

PFN_vkVoidFunction InstanceHook(std::string_view name) {
  REPLACE(vkEnumeratePhysicalDevices, ListDevices);
  REPLACE(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR, ListMatrices);
  REPLACE(vkGetPhysicalDeviceMemoryProperties, GetMemory);
  REPLACE(vkGetPhysicalDeviceMemoryProperties2, GetMemoryAndBudget);
  REPLACE(vkGetPhysicalDeviceProperties, GetProperties);
  HOOK(vkEnumerateInstanceVersion, [](uint32_t* version) {
    const VkResult result = REAL(vkEnumerateInstanceVersion)(version);
    if (!settings.loader_api.empty()) *version = VersionOf(settings.loader_api);
    return result;
  });
  HOOK(vkCreateInstance, [](auto... all) { return Made(REAL(vkCreateInstance)(all...)); });
  HOOK(vkDestroyInstance, [](auto... all) {
    REAL(vkDestroyInstance)(all...);
    --counts.live_objects;
    Report();
  });
  HOOK(vkCreateDevice, [](VkPhysicalDevice physical, auto request, auto callbacks, VkDevice* device) {
    ++counts.devices_opened;
    const VkResult result = Made(Fallible(REAL(vkCreateDevice), physical, request, callbacks, device));
    if (result == VK_SUCCESS) state.devices[*device] = {.card = IsCard(physical)};
    return result;
  });
  HOOK(vkDestroyDevice, [](VkDevice device, auto callbacks) {
    REAL(vkDestroyDevice)(device, callbacks);
    state.devices.erase(device);
    --counts.live_objects;
  });
  HOOK(vkGetDeviceProcAddr, [](VkDevice device, const char* wanted) {
    const PFN_vkVoidFunction hook = DeviceHook(wanted);
    return hook != nullptr ? hook : REAL(vkGetDeviceProcAddr)(device, wanted);
  });
  return nullptr;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] VulkanStandIn* TheVulkanStandIn() { return &state; }

// For ctypes: sets fail_allocation and lose_at, counting from now.
extern "C" [[gnu::visibility("default")]] void FailFromNow(int allocation, int submission) {
  const std::scoped_lock lock(state.mutex);
  settings.fail_allocation = counts.allocations + allocation;
  settings.lose_at = counts.submissions + submission;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                   const char* name) {
  const std::scoped_lock lock(state.mutex);
  if (state.loader == nullptr) state.loader = dlopen(settings.loader.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (settings.loader.empty() || state.loader == nullptr) return nullptr;
  const PFN_vkVoidFunction real = REAL(vkGetInstanceProcAddr)(instance, name);
  if (name == std::string_view("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")) {
    state.list_matrices = reinterpret_cast<decltype(state.list_matrices)>(real);
  }
  const PFN_vkVoidFunction hook = InstanceHook(name);
  return real != nullptr && hook != nullptr ? hook : real;
}

}  // namespace lodger::testing
