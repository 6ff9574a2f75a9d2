#include "capi/handles.h"

#include <atomic>
#include <limits>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/graphics.h"
#include "platform/system.h"

namespace lodger {
namespace {

enum class Kind : uint8_t { kModel, kStream };

class HandleTable {
 public:
  // A forked child makes a table of its own. Its parent's may be locked for ever, and the threads of its models are
  // gone.
  explicit HandleTable(const HandleTable* parent)
      : first_generation_(parent != nullptr ? parent->last_generation_.load() + 1 : 1),
        last_generation_(first_generation_),
        parent_(parent),
        inherits_vulkan_(parent != nullptr && HoldsVulkanLoader()) {}

  bool is_ours() const { return process_ == ProcessId(); }
  bool inherits_vulkan() const { return inherits_vulkan_; }

  uint64_t Add(Kind kind, const std::shared_ptr<void>& object) {
    const std::lock_guard lock(mutex_);
    if (first_free_ == kNone) {
      slots_.push_back({.generation = first_generation_});
      first_free_ = static_cast<uint32_t>(slots_.size() - 1);
    }
    const uint32_t index = first_free_;
    Slot& slot = slots_[index];
    first_free_ = slot.next_free;
    slot.kind = kind;
    slot.object = object;
    if (slot.generation > last_generation_) last_generation_ = slot.generation;
    return uint64_t{slot.generation} << 32 | index;
  }

  std::shared_ptr<void> Find(Kind kind, uint64_t handle) {
    const std::lock_guard lock(mutex_);
    return SlotOf(kind, handle).object;
  }

  std::shared_ptr<void> Remove(Kind kind, uint64_t handle) {
    const std::lock_guard lock(mutex_);
    Slot& slot = SlotOf(kind, handle);
    // A slot whose generations have run out is never used again.
    if (++slot.generation != kNone) slot.next_free = std::exchange(first_free_, static_cast<uint32_t>(handle));
    return std::move(slot.object);
  }

 private:
  static constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

  struct Slot {
    std::shared_ptr<void> object;
    uint32_t generation = 0;
    uint32_t next_free = kNone;
    Kind kind = Kind::kModel;
  };

  Slot& SlotOf(Kind kind, uint64_t handle) {
    if (const auto index = static_cast<uint32_t>(handle); index < slots_.size()) {
      Slot& slot = slots_[index];
      if (slot.object && slot.kind == kind && slot.generation == handle >> 32) return slot;
    }
    const std::string_view name = kind == Kind::kModel ? "model" : "stream";
    if (const uint64_t generation = handle >> 32; generation > 0 && generation < first_generation_) {
      Fail(ErrorCode::kInvalidHandle, "This ", name,
           " belongs to the process that this one was forked from. Open the model again in this process.");
    }
    Fail(ErrorCode::kInvalidHandle, handle, " is not the handle of a ", name, ", or it has been released.");
  }

  const uint64_t process_ = ProcessId();
  const uint32_t first_generation_;
  std::atomic<uint32_t> last_generation_;
  [[maybe_unused]] const HandleTable* parent_;  // stays reachable, for leak checkers
  const bool inherits_vulkan_;
  std::mutex mutex_;
  std::vector<Slot> slots_;
  uint32_t first_free_ = kNone;
};

// The library's only mutable global. The table is made on first use and never destroyed, so loading the library runs
// nothing, and an exit tears nothing down under threads that are still working.
constinit std::atomic<HandleTable*> the_table{nullptr};

HandleTable& Table() {
  HandleTable* table = the_table.load(std::memory_order_acquire);
  if (table != nullptr && table->is_ours()) return *table;
  auto made = std::make_unique<HandleTable>(table);
  return the_table.compare_exchange_strong(table, made.get(), std::memory_order_acq_rel) ? *made.release() : *table;
}

}  // namespace

uint64_t AddHandle(const std::shared_ptr<Model>& model) { return Table().Add(Kind::kModel, model); }
uint64_t AddHandle(const std::shared_ptr<Stream>& stream) { return Table().Add(Kind::kStream, stream); }

std::shared_ptr<Model> FindModel(uint64_t handle) {
  return std::static_pointer_cast<Model>(Table().Find(Kind::kModel, handle));
}

std::shared_ptr<Stream> FindStream(uint64_t handle) {
  return std::static_pointer_cast<Stream>(Table().Find(Kind::kStream, handle));
}

std::shared_ptr<Model> RemoveModel(uint64_t handle) {
  return std::static_pointer_cast<Model>(Table().Remove(Kind::kModel, handle));
}

std::shared_ptr<Stream> RemoveStream(uint64_t handle) {
  return std::static_pointer_cast<Stream>(Table().Remove(Kind::kStream, handle));
}

bool InheritsVulkan() { return Table().inherits_vulkan(); }

}  // namespace lodger
