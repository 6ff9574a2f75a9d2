#include "backend/vulkan/pipeline_file.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/error.h"
#include "base/hasher.h"
#include "platform/file.h"

namespace lodger::vulkan {

PipelineFile::PipelineFile(std::string folder, const PhysicalDevice& device)
    : folder_(std::move(folder)),
      path_(JoinPath(folder_, Concat("vulkan-", device.properties.vendorID, "-", device.properties.deviceID, "-",
                                     static_cast<uint32_t>(device.driver), ".pipelines"))),
      properties_(device.properties) {}

// Some drivers keep their cache's UUID from one version to the next, and from 32-bit to 64-bit programs.
std::string PipelineFile::Checksum(std::string_view data) const {
  return Hasher()
      .Add(Concat("lodger pipelines 1 ", properties_.driverVersion, " ", sizeof(void*), "\n"))
      .Add(data)
      .Hex();
}

std::string PipelineFile::Read() const {
  std::string data = ReadFileOrEmpty(path_, Hasher::kDigits + kMaxBytes);
  VkPipelineCacheHeaderVersionOne header{};
  if (data.size() < Hasher::kDigits + sizeof header) return "";
  if (!data.starts_with(Checksum(std::string_view(data).substr(Hasher::kDigits)))) return "";
  data.erase(0, Hasher::kDigits);
  std::memcpy(&header, data.data(), sizeof header);
  const bool ours = header.headerVersion == VK_PIPELINE_CACHE_HEADER_VERSION_ONE &&
                    header.vendorID == properties_.vendorID && header.deviceID == properties_.deviceID &&
                    std::ranges::equal(header.pipelineCacheUUID, properties_.pipelineCacheUUID);
  if (!ours) data.clear();
  return data;
}

void PipelineFile::Write(std::string_view data) const {
  try {
    MakeFolders(folder_);
    RemoveAbandoned();
    const std::string checksum = Checksum(data);
    AtomicFile file(path_);
    file.Append(std::as_bytes(std::span(checksum)));
    file.Append(std::as_bytes(std::span(data)));
    file.CommitUnsynced();
  } catch (const Error&) {
    // The next start compiles them again.
  }
}

void PipelineFile::Remove() const { RemoveFile(path_); }

// What a process left that died while it was writing.
void PipelineFile::RemoveAbandoned() const {
  const std::chrono::nanoseconds before = (std::chrono::system_clock::now() - std::chrono::hours(1)).time_since_epoch();
  for (const std::string& name : ListFolder(folder_)) {
    if (!name.starts_with(FileNameOf(path_)) || !name.ends_with(AtomicFile::kSuffix)) continue;
    const std::string path = JoinPath(folder_, name);
    if (const auto status = StatusOf(path); status && status->modified_ns < before.count()) RemoveFile(path);
  }
}

}  // namespace lodger::vulkan
