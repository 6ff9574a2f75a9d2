#include "cuda/emulation/grid.h"

#include <xmmintrin.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "cuda/emulation/fenced_memory.h"
#include "cuda/emulation/fiber.h"

namespace lodger::emulation {

Place place;
Registers* registers;

namespace {

// Not a multiple of the page size, so that the stacks' tops share no line of the cache. The sanitizer's report needs
// most of it.
constexpr size_t kStackBytes = (size_t{128} << 10) + 576;
constexpr size_t kMaxSharedArrays = 24;

constexpr WarpInstruction kBlockBarrier = {"__syncthreads", 0, nullptr};
constexpr WarpInstruction kKernelEnd = {"the kernel's end", 0, nullptr};

struct Waiter {
  Fiber fiber;
  const WarpInstruction* at;
  Site site;
};

struct SharedSlot {
  const void* name = nullptr;
  std::unique_ptr<FencedMemory> memory;
};

// What stopped the grid. It becomes a sentence on the caller's own stack.
struct Stop {
  FaultKind kind = FaultKind::kNone;
  const char* what = "";
  const void* address = nullptr;
  uint32_t other_thread = 0;
};

class Machine {
 public:
  Fault Run(const Grid& grid);
  void Wait(const WarpInstruction& instruction, Site site);
  void Halt(Stop stop);
  void* Shared(const void* name, size_t bytes);
  bool IsShared(const void* address) const;
  const Grid& grid() const { return grid_; }
  bool on_fiber(const void* frame) const { return stacks_->Holds(frame); }

 private:
  static void ThreadMain();
  uint32_t Draw(uint64_t bound);
  void BeginBlock();
  void BeginPhase();
  void EndOfWarp();
  void RequireTogether(uint32_t first, uint32_t count, uint32_t step);
  void Select();
  Fault Described() const;

  Grid grid_;
  uint64_t random_ = 0;
  Stop stop_;
  Fiber caller_;
  std::unique_ptr<FencedMemory> stacks_;
  Waiter waiters_[kMaxBlockThreads] = {};
  Registers registers_[kMaxBlockThreads] = {};
  SharedSlot shared_[kMaxSharedArrays];
  size_t shared_count_ = 0;

  // Blocks and lanes are each visited in steps that share no factor with their number.
  uint64_t block_count_ = 0;
  uint64_t blocks_left_ = 0;
  uint64_t block_ = 0;
  uint64_t block_step_ = 0;
  uint32_t warp_order_[kMaxBlockThreads / kWarpSize] = {};
  uint32_t warps_done_ = 0;
  uint32_t lane_ = 0;
  uint32_t lane_step_ = 0;
  uint32_t lanes_done_ = 0;
};

Machine machine;

// Turns a processor's exception in a kernel into the fault that a GPU would report.
class Traps {
#ifndef _WIN32
 public:
  Traps() {
    struct sigaction action = {};
    action.sa_sigaction = Caught;
    action.sa_flags = SA_SIGINFO | SA_NODEFER;  // the handler does not return, and must leave no signal blocked
    sigaction(SIGSEGV, &action, &before[0]);
    sigaction(SIGILL, &action, &before[1]);
  }
  ~Traps() { Restore(); }

 private:
  static void Restore() {
    sigaction(SIGSEGV, &before[0], nullptr);
    sigaction(SIGILL, &before[1], nullptr);
  }

  static void Caught(int signal, siginfo_t* about, void*) {
    // Another thread's fault happens again, and then meets its own handler.
    if (!machine.on_fiber(__builtin_frame_address(0))) return Restore();
    // Kernels are built to trap where an access is misaligned.
    if (signal == SIGILL) return machine.Halt({FaultKind::kMisalignedAddress, "made a misaligned access"});
    machine.Halt({FaultKind::kIllegalAddress, "reached outside its memory", about->si_addr});
  }

  static inline struct sigaction before[2];
#endif
};

uint32_t Machine::Draw(uint64_t bound) {
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  return static_cast<uint32_t>((random_ >> 33) % bound);
}

void Machine::ThreadMain() {
  for (;;) {
    machine.grid_.kernel(machine.grid_.parameters);
    machine.Wait(kKernelEnd, {"", 0});
  }
}

void Machine::BeginBlock() {
  block_ = (block_ + block_step_) % block_count_;
  const Index& blocks = grid_.blocks;
  place.block = {static_cast<uint32_t>(block_ % blocks.x), static_cast<uint32_t>(block_ / blocks.x % blocks.y),
                 static_cast<uint32_t>(block_ / blocks.x / blocks.y)};
  for (size_t i = 0; i < shared_count_; ++i) FillAsUnwritten(shared_[i].memory->data(), shared_[i].memory->size());
  BeginPhase();
}

void Machine::BeginPhase() {
  for (uint32_t warp = 0; warp < grid_.threads / kWarpSize; ++warp) {
    warp_order_[warp] = warp;
    std::swap(warp_order_[warp], warp_order_[Draw(warp + 1)]);
  }
  warps_done_ = 0;
  lane_ = Draw(kWarpSize);
  lane_step_ = Draw(kWarpSize) | 1;
}

void Machine::RequireTogether(uint32_t first, uint32_t count, uint32_t step) {
  const Waiter& own = waiters_[place.thread.x];
  for (uint32_t thread = first; thread < first + count; thread += step) {
    const Waiter& other = waiters_[thread];
    const bool same_file = other.site.file == own.site.file || std::strcmp(other.site.file, own.site.file) == 0;
    if (other.at != own.at || other.site.line != own.site.line || !same_file) {
      Halt({.kind = FaultKind::kDivergence, .other_thread = thread});
    }
  }
}

// Every thread of the running warp is waiting.
[[gnu::noinline]] void Machine::EndOfWarp() {
  const uint32_t first = warp_order_[warps_done_] * kWarpSize;
  const WarpInstruction& instruction = *waiters_[first].at;
  RequireTogether(first, kWarpSize, 1);
  lanes_done_ = 0;
  if (&instruction != &kBlockBarrier && &instruction != &kKernelEnd) {
    if (instruction.architecture > grid_.architecture) {
      Halt({FaultKind::kIllegalInstruction, "used an instruction that its architecture lacks"});
    }
    if (instruction.execute) instruction.execute(registers_ + first);
    if (grid_.miscompute) {
      for (uint32_t i = first; i < first + kWarpSize; ++i) registers_[i].out[0] = registers_[i].in[0];
    }
    return;
  }
  if (++warps_done_ < grid_.threads / kWarpSize) return;
  RequireTogether(0, grid_.threads, kWarpSize);
  if (&instruction == &kBlockBarrier) return BeginPhase();
  if (--blocks_left_ == 0) Halt({});
  BeginBlock();
}

inline void Machine::Select() {
  lane_ = (lane_ + lane_step_) % kWarpSize;
  place.thread.x = warp_order_[warps_done_] * kWarpSize + lane_;
  registers = &registers_[place.thread.x];
}

[[gnu::noinline]] void Machine::Wait(const WarpInstruction& instruction, Site site) {
  Waiter& own = waiters_[place.thread.x];
  own.at = &instruction;
  own.site = site;
  if (++lanes_done_ == kWarpSize) EndOfWarp();
  Select();
  Switch(&own.fiber, &waiters_[place.thread.x].fiber);
}

[[gnu::noinline]] void Machine::Halt(Stop stop) {
  stop_ = stop;
  Fiber abandoned;
  Switch(&abandoned, &caller_);
}

void* Machine::Shared(const void* name, size_t bytes) {
  for (size_t i = 0; i < shared_count_; ++i) {
    if (shared_[i].name == name) return shared_[i].memory->data();
  }
  if (shared_count_ == kMaxSharedArrays || bytes > kMaxSharedBytes) {
    Halt({FaultKind::kIllegalAddress, "has more shared memory than is emulated"});
  }
  SharedSlot& slot = shared_[shared_count_++];
  slot.name = name;
  slot.memory->Resize(bytes);
  FillAsUnwritten(slot.memory->data(), bytes);
  return slot.memory->data();
}

bool Machine::IsShared(const void* address) const {
  for (size_t i = 0; i < shared_count_; ++i) {
    if (shared_[i].memory->Holds(address)) return true;
  }
  return false;
}

Fault Machine::Described() const {
  Fault fault = {stop_.kind};
  if (stop_.kind == FaultKind::kNone) return fault;
  const int used = std::snprintf(fault.message, sizeof fault.message, "thread %u of block (%u, %u, %u) ",
                                 place.thread.x, place.block.x, place.block.y, place.block.z);
  char* rest = fault.message + used;
  const size_t room = sizeof fault.message - used;
  const Waiter& own = waiters_[place.thread.x];
  const Waiter& other = waiters_[stop_.other_thread];
  const auto file = [](Site site) {
    return std::strrchr(site.file, '/') ? std::strrchr(site.file, '/') + 1 : site.file;
  };
  if (stop_.kind == FaultKind::kDivergence) {
    std::snprintf(rest, room, "is at %s (%s:%d), but thread %u is at %s (%s:%d)", own.at->name, file(own.site),
                  own.site.line, stop_.other_thread, other.at->name, file(other.site), other.site.line);
  } else if (stop_.address) {
    std::snprintf(rest, room, "%s, at %p", stop_.what, stop_.address);
  } else {
    std::snprintf(rest, room, "%s", stop_.what);
  }
  return fault;
}

Fault Machine::Run(const Grid& grid) {
  if (!stacks_) {
    for (SharedSlot& slot : shared_) slot.memory = std::make_unique<FencedMemory>(kMaxSharedBytes);
    stacks_ = std::make_unique<FencedMemory>(kStackBytes * kMaxBlockThreads);
  }
  grid_ = grid;
  random_ = grid.seed * 0x9e3779b97f4a7c15U;
  place = {.threads = {grid.threads, 1, 1}, .blocks = grid.blocks};
  for (uint32_t thread = 0; thread < grid.threads; ++thread) {
    waiters_[thread].fiber = FiberAt(stacks_->data() + (thread + 1) * kStackBytes, ThreadMain);
  }
  blocks_left_ = block_count_ = uint64_t{grid.blocks.x} * grid.blocks.y * grid.blocks.z;
  block_ = Draw(block_count_);
  for (block_step_ = Draw(block_count_); std::gcd(block_step_, block_count_) != 1;) ++block_step_;
  shared_count_ = 0;
  lanes_done_ = 0;
  BeginBlock();
  Select();

  // A GPU rounds to nearest and keeps subnormals, whatever the caller does.
  const unsigned float_mode = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK);
  {
    [[maybe_unused]] const Traps traps;
    Switch(&caller_, &waiters_[place.thread.x].fiber);
  }
  _mm_setcsr(float_mode);
  if (stop_.kind != FaultKind::kNone) ForgetFrames(stacks_->data(), grid.threads * kStackBytes);
  return Described();
}

}  // namespace

Fault Run(const Grid& grid) { return machine.Run(grid); }

void* SharedArray(const void* name, size_t bytes) { return machine.Shared(name, bytes); }

void* DynamicSharedArray() { return machine.Shared(nullptr, machine.grid().dynamic_shared_bytes); }

void RequireShared(const void* address) {
  if (!machine.IsShared(address)) machine.Halt({FaultKind::kIllegalAddress, "reached outside shared memory", address});
}

void SyncBlock(Site site) { machine.Wait(kBlockBarrier, site); }

void Execute(const WarpInstruction& instruction, uint32_t members, Site site) {
  if (members != UINT32_MAX)
    machine.Halt({FaultKind::kIllegalInstruction, "named part of a warp, which is not emulated"});
  machine.Wait(instruction, site);
}

}  // namespace lodger::emulation
