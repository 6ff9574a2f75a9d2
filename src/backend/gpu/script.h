// The commands for one class of batches, as they are put together.
#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "backend/gpu/batch_table.h"
#include "backend/gpu/layout.h"

namespace lodger::gpu {

struct LoadedAdapter {
  LoadedAdapter(const Plan& plan, const Adapter& adapter, const DeviceInfo& info) : layout(plan, adapter, info) {}

  AdapterLayout layout;
  std::vector<Allocation> slabs;
};

// The buffers that commands name. Without them, a script still tells how large they have to be.
struct Bindings {
  const Buffer* batch = nullptr;
  const Buffer* arena = nullptr;
  const Buffer* constants = nullptr;
  const Buffer* upload = nullptr;
  const Buffer* read_back = nullptr;
  std::span<const Allocation> slabs;
  std::span<const Allocation> states;
  const std::map<int32_t, LoadedAdapter>* adapters = nullptr;
};

// The arena is: nothing, attention's counters, the plan's buffers, and then room that each step has to itself.
inline constexpr uint kCountersAt = kRowAlignment;
inline constexpr uint kCounters = 1024;
inline constexpr uint kPlanAt = kCountersAt + kCounters;

// Commands that are submitted together.
struct Segment {
  std::vector<Command> commands;
  size_t step = 0;  // that the last of them belongs to
};

// Rows that the host puts in the upload buffer.
struct HostRows {
  BufferId buffer = kNoBuffer;
  size_t offset = 0;
  const Step* embed = nullptr;  // null for an import
};

struct Script {
  std::vector<Segment> segments;
  std::vector<HostRows> host_rows;
  uint64_t arena_words = 0;
  size_t upload_bytes = 0;     // the batch table comes first
  size_t read_back_bytes = 0;  // the outputs' rows, then what was found of the best
  size_t found_offset = 0;
};

// How a launch is cut into groups, and about how many multiplications it does.
struct Grid {
  std::array<uint, 3> groups = {1, 1, 1};
  double work = 0;
  uint staged_words = 0;
  std::array<uint, 3> formats = {};
};

class ScriptWriter {
 public:
  ScriptWriter(const Plan& plan, const Layout& layout, const DeviceInfo& info, const Bindings& bindings,
               const BatchClass& size)
      : plan_(plan), layout_(layout), info_(info), bindings_(bindings), size_(size) {
    script_.segments.emplace_back();
  }

  const Plan& plan() const { return plan_; }
  const Layout& layout() const { return layout_; }
  const DeviceInfo& info() const { return info_; }
  const Bindings& bindings() const { return bindings_; }
  const BatchClass& size() const { return size_; }
  // The multiplications in a segment: under a second's work, yet enough to fill the device.
  double SegmentWork() const { return 2e9 * std::max(info_.compute_units, 15U); }
  Script& script() { return script_; }

  // These are about the step that was begun last.
  void BeginStep(size_t index, bool outputs_only);
  uint rows() const { return outputs_only_ != 0 ? size_.outputs : size_.rows; }
  uint outputs_only() const { return outputs_only_; }
  uint Scratch(uint64_t words);

  uint At(BufferId id) const { return id == kNoBuffer ? 0 : kPlanAt + plan_.buffers[id].offset; }
  uint Features(BufferId id) const { return plan_.buffers[id].features; }
  NormSpec SpecOf(const Norm& norm) const;
  static const Buffer* BufferOf(std::span<const Allocation> buffers, size_t index) {
    return index < buffers.size() ? buffers[index].buffer() : nullptr;
  }

  void Add(const Copy& copy) { script_.segments.back().commands.emplace_back(copy); }
  template <class Arguments>
  void Add(Kernel kernel, const Grid& grid, const Arguments& arguments, const Buffer* data = nullptr) {
    // Sizes are rounded, since Vulkan compiles a kernel again for each.
    Launch launch{kernel, grid.groups, grid.formats, std::min(Padded(grid.staged_words, 2048), kMaxStagedWords)};
    static_assert(sizeof(arguments) <= sizeof(launch.arguments));
    std::memcpy(launch.arguments.data(), &arguments, sizeof(arguments));
    launch.buffers = {bindings_.batch, bindings_.arena, bindings_.constants,
                      data != nullptr ? data : bindings_.constants};
    Add(launch, grid.work);
  }

 private:
  void UseArenaUpTo(uint64_t end);
  void Add(const Launch& launch, double work);

  const Plan& plan_;
  const Layout& layout_;
  const DeviceInfo& info_;
  const Bindings& bindings_;
  const BatchClass& size_;
  Script script_;
  uint outputs_only_ = 0;
  uint64_t next_scratch_ = 0;
  double segment_work_ = 0;
};

}  // namespace lodger::gpu
