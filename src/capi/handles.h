// The table that turns handles into objects. A handle is a slot's generation above its index, so a stale or made-up one
// is an error and never another object.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/model.h"

namespace lodger {

uint64_t AddHandle(const std::shared_ptr<Model>& model);
uint64_t AddHandle(const std::shared_ptr<Stream>& stream);

// These throw kInvalidHandle. Removing gives the table's reference, so that it is dropped outside the table's lock.
std::shared_ptr<Model> FindModel(uint64_t handle);
std::shared_ptr<Stream> FindStream(uint64_t handle);
std::shared_ptr<Model> RemoveModel(uint64_t handle);
std::shared_ptr<Stream> RemoveStream(uint64_t handle);

// Whether this process was forked from one that had used both this library and Vulkan.
bool InheritsVulkan();

}  // namespace lodger
