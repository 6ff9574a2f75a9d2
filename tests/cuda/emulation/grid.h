// Runs a grid of blocks on the calling thread, with a fiber for each of a block's threads.
//
// A thread runs until it has to wait, a warp until all its threads are at a barrier, and a block to its end. Those are
// the schedules that a missing barrier survives least, and the seed orders them. One grid runs at a time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lodger::emulation {

inline constexpr uint32_t kWarpSize = 32;
inline constexpr uint32_t kMaxBlockThreads = 1024;
inline constexpr size_t kMaxSharedBytes = size_t{228} << 10;

struct Index {
  uint32_t x = 0;
  uint32_t y = 0;
  uint32_t z = 0;
};

struct Grid {
  Index blocks = {1, 1, 1};
  uint32_t threads = kWarpSize;  // along x, in whole warps
  size_t dynamic_shared_bytes = 0;
  int architecture = 75;  // that the code was built for
  uint64_t seed = 0;
  bool miscompute = false;  // threads get their own values back from a warp's instructions
  void (*kernel)(void* const* parameters) = nullptr;
  void* const* parameters = nullptr;
};

enum class FaultKind { kNone, kIllegalAddress, kMisalignedAddress, kIllegalInstruction, kDivergence };

struct Fault {
  FaultKind kind = FaultKind::kNone;
  char message[320] = {};
};

// Stops at the first fault. On Windows a stray access ends the process instead.
Fault Run(const Grid& grid);

// The rest is for kernels.

struct Place {
  Index thread;
  Index block;
  Index threads;
  Index blocks;
};
extern Place place;

// Where a call is written. Threads that wait for each other must do so at one site.
struct Site {
  const char* file;
  int line;
  static constexpr Site Here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
};

// Each block finds these unwritten. `name` tells the arrays of a kernel apart, by its address.
void* SharedArray(const void* name, size_t bytes);
void* DynamicSharedArray();
void RequireShared(const void* address);

void SyncBlock(Site site);

// What a thread gives to an instruction of its whole warp, and what it gets.
struct Registers {
  uint32_t in[10];
  uint32_t out[4];
};

struct WarpInstruction {
  const char* name;
  int architecture;                   // the first that has it
  void (*execute)(Registers* lanes);  // null if it only waits
};

// The calling thread's. A thread fills `in`, calls Execute, and reads `out`.
extern Registers* registers;
void Execute(const WarpInstruction& instruction, uint32_t members, Site site);

}  // namespace lodger::emulation
