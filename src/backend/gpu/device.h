// The little that Vulkan and CUDA each have to supply. Weights, state, kernels and their order are settled above it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace lodger::gpu {

enum class Kernel : uint8_t {
#define LODGER_KERNEL(name, file, arguments, variant) k##name,
#include "backend/gpu/kernels/list.h"
#undef LODGER_KERNEL
};

// In order of preference.
enum class DeviceKind : uint8_t { kDiscrete, kIntegrated, kOther, kSoftware };

// What a group of a tile kernel computes. Rows are a multiple of kPanelRows.
struct TileShape {
  uint32_t rows = 64;
  uint32_t tokens = 32;
};

struct DeviceInfo {
  std::string name;  // as in the option, such as "vulkan:0"
  std::string product;
  std::string driver;    // its name and version
  std::string identity;  // differs for another device, driver version or choice of `features`
  std::string uuid;      // the same through either interface; empty if it is not known
  DeviceKind kind = DeviceKind::kOther;
  uint64_t memory_bytes = 0;
  uint64_t max_buffer_bytes = 0;
  uint32_t compute_units = 16;        // a guess where the driver does not tell
  std::optional<double> bandwidth;    // of its memory, in bytes a second
  std::vector<std::string> features;  // the optional ones that the kernels use, such as "subgroups of 32"
  TileShape quantised_tile;           // a device may have its own kernels for kQuantisedTile and kFloatTile
  TileShape float_tile;
};

// "vulkan:0 (NVIDIA GeForce RTX 2060)"
inline std::string TitleOf(const DeviceInfo& info) { return info.name + " (" + info.product + ")"; }

// Both interfaces spell a UUID with this, so that they can be seen to lead to one GPU.
inline std::string UuidText(std::span<const std::byte> uuid) {
  std::string text;
  for (const std::byte byte : uuid) {
    for (const int shift : {4, 0}) text += "0123456789abcdef"[std::to_integer<size_t>(byte >> shift) & 15];
  }
  return text;
}

enum class Memory : uint8_t {
  kDevice,
  kUpload,    // the host writes it, and a Copy reads it
  kReadBack,  // a Copy writes it, and the host reads it
};

// At first it holds anything.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual std::byte* host() const = 0;  // null for Memory::kDevice
};

// Offsets and the size are multiples of 4, and the two ranges do not overlap.
struct Copy {
  const Buffer* from = nullptr;
  size_t from_offset = 0;
  const Buffer* to = nullptr;
  size_t to_offset = 0;
  size_t bytes = 0;
};

// Each group has kThreads threads. kernels/arguments.h has that constant, and docs/gpu-kernels.md the kernels'
// language.
struct Launch {
  Kernel kernel{};
  std::array<uint32_t, 3> groups = {1, 1, 1};  // each from 1 to 65,535
  std::array<uint32_t, 3> formats = {};        // the different ones that WITH_FORMAT can meet, then zeros
  uint32_t staged_words = 0;                   // the size of the array `staged`, at most kMaxStagedWords
  std::array<const Buffer*, 4> buffers = {};  // batch, arena, constants and data; all of Memory::kDevice, and none null
  std::array<uint32_t, 32> arguments = {};
};

using Command = std::variant<Copy, Launch>;

// Each command sees all that earlier commands did, in this program or in one that was submitted earlier.
class Program {
 public:
  virtual ~Program() = default;  // waits, if it has to
  // Returns at once. Wait comes before the next Submit of the same program. Neither allocates.
  virtual void Submit() = 0;
  // Then the host sees what the program copied.
  virtual void Wait() = 0;
};

// One thread at a time uses a device and what it has made, though not always the same thread. Programs end before their
// buffers, and buffers before their device. Any call may throw kOutOfMemory, after which the device still works, or
// kDevice, after which it can only be destroyed. No destructor throws.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  // What the driver says that this process can still take without paging.
  virtual uint64_t FreeBytes() = 0;
  virtual std::unique_ptr<Buffer> Allocate(size_t bytes, Memory memory) = 0;
  // May take long, for a kernel that the driver has yet to compile.
  virtual std::unique_ptr<Program> Record(std::span<const Command> commands) = 0;
};

// A device that has been found, and not opened.
struct FoundDevice {
  DeviceInfo info;
  std::string refusal;  // a sentence on why it cannot be used, such as an old driver; empty if it can
  // Each call gives a device of its own. Compiled kernels may be kept in the folder.
  std::function<std::unique_ptr<Device>(const std::optional<std::string>& cache_folder)> open;
  std::string plainer_kernels;  // a sentence on how to choose some, if these fail; empty if there are none
};

// What an interface finds. The driver stays loaded while a FoundDevice or a Device exists.
struct Survey {
  std::vector<FoundDevice> devices;
  std::string absence;  // if there are none, a sentence on why, and one on what to do
  std::string caveat;   // a sentence for the doctor to add, with devices or without; may be empty
};

}  // namespace lodger::gpu
