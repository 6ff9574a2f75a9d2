#include "backend/vulkan/context.h"

#include "base/error.h"

namespace lodger::vulkan {
namespace {

std::string LabelOf(const gpu::DeviceInfo& info) { return "The GPU " + TitleOf(info); }

}  // namespace

Context::Context(std::shared_ptr<const PhysicalDevice> physical) : physical_(std::move(physical)) {
  const gpu::DeviceInfo& info = physical_->info;
  if (!physical_->refusal.empty()) Fail(ErrorCode::kDevice, LabelOf(info), " cannot be used. ", physical_->refusal);
  Check(physical_->CreateDevice(device_), "start");
  const Instance& instance = *physical_->instance;
  const char* missing = nullptr;
#define LODGER_FIND(name)                                                                  \
  this->name = reinterpret_cast<PFN_##name>(instance.vkGetDeviceProcAddr(device_, #name)); \
  if (this->name == nullptr) missing = #name;
  LODGER_DEVICE_FUNCTIONS(LODGER_FIND)
#undef LODGER_FIND
  if (missing != nullptr) {
    instance.vkDestroyDevice(device_, nullptr);
    Fail(ErrorCode::kDevice, LabelOf(info), " has a driver that lacks ", missing, ". Install a newer driver.");
  }
  vkGetDeviceQueue(device_, physical_->queue_family, 0, &queue_);
}

Context::~Context() { physical_->instance->vkDestroyDevice(device_, nullptr); }

void Context::Check(VkResult result, std::string_view task) {
  if (result == VK_SUCCESS) return;
  if (MeansOutOfMemory(result)) {
    Fail(ErrorCode::kOutOfMemory, LabelOf(physical_->info), " has too little memory to ", task, " (", NameOf(result),
         "). Close other programs that use it, or choose a smaller model or context.");
  }
  failure_ = result;
  if (result == VK_ERROR_DEVICE_LOST) CheckHealth();
  Fail(ErrorCode::kDevice, LabelOf(physical_->info), " failed to ", task, " (", NameOf(result),
       "). Install a newer driver, try LODGER_VULKAN=portable, or use the CPU.");
}

void Context::CheckHealth() const {
  if (failure_ == VK_SUCCESS) return;
  Fail(
      ErrorCode::kDevice, LabelOf(physical_->info),
      failure_ == VK_ERROR_DEVICE_LOST ? " was lost: it was reset or removed, or its driver failed (" : " has failed (",
      NameOf(failure_), "). Load the model again, or use the CPU.");
}

}  // namespace lodger::vulkan
