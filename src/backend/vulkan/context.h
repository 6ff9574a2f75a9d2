// An open device's handle, functions and health, which all that it makes refer to.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "backend/vulkan/api.h"
#include "backend/vulkan/physical_device.h"

namespace lodger::vulkan {

// An object of a device, destroyed with this.
template <class Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy) : device_(device), handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (destroy_ != nullptr) destroy_(device_, handle_, nullptr);
  }

  const Handle& get() const { return handle_; }

 private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

class Context : public DeviceFunctions {
 public:
  explicit Context(std::shared_ptr<const PhysicalDevice> physical);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const PhysicalDevice& physical() const { return *physical_; }
  VkDevice device() const { return device_; }
  VkQueue queue() const { return queue_; }

  // Throws kOutOfMemory or kDevice, unless the result is a success. `task` follows "to", as in "to record its work".
  void Check(VkResult result, std::string_view task);
  // Throws kDevice again, if that has been thrown.
  void CheckHealth() const;

  template <class Settings, class Handle>
  Owned<Handle> Make(VkResult(VKAPI_PTR* create)(VkDevice, const Settings*, const VkAllocationCallbacks*, Handle*),
                     typename Owned<Handle>::Destroy destroy, const std::type_identity_t<Settings>& settings,
                     std::string_view task) {
    Handle handle = VK_NULL_HANDLE;
    Check(create(device_, &settings, nullptr, &handle), task);
    return {device_, handle, destroy};
  }

  // What its buffers hold.
  HeapBytes taken = {};
  uint32_t allocations = 0;

 private:
  std::shared_ptr<const PhysicalDevice> physical_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkResult failure_ = VK_SUCCESS;
};

}  // namespace lodger::vulkan
