// Stands between the library and the C library, to count what it holds and to make its calls fail.
//
// This program defines malloc, open and the rest, so the dynamic linker binds the unchanged library to them.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace lodger::faults {

// What a call asks the system for. Reads and writes are apart from other file calls because a signal can interrupt
// them.
enum class Need : uint8_t { kMemory, kFile, kTransfer, kThread };
inline constexpr size_t kNeeds = 4;
inline constexpr size_t kMostThreads = 32;

// Each thread's calls are counted apart, so a number means the same call however the threads interleave.
struct Fault {
  Need need = Need::kMemory;
  size_t thread = 0;     // 0 is the caller's, and the library's follow in the order of their starts
  int64_t call = -1;     // from 0
  int cause = 0;         // the errno; 0 makes a read or a write move half of its bytes
  bool lasting = false;  // all later calls with that need fail too, on every thread
};

using CallCounts = std::array<std::array<int64_t, kMostThreads>, kNeeds>;

struct Holdings {
  int64_t allocations = 0;
  int64_t descriptors = 0;
  int64_t mapped_bytes = 0;
  int64_t threads = 0;

  bool operator==(const Holdings&) const = default;
};

// The return addresses of the call that failed first.
using Trace = std::array<void*, 24>;

// The library must have no thread at this time.
void NumberThreadsAnew();
// Counts calls from 0 again. `trace` must stay until Disarm.
void Arm(const Fault& fault, Trace& trace);
void Disarm();
bool HasStruck();  // since Arm
CallCounts CallsMade();
Holdings HeldByLibrary();
mode_t ModeOfLastNewFile();

// Whose calls this thread's are, for a scope.
class Caller {
 public:
  enum Kind : uint8_t { kTest, kLibrary, kSparedLibrary };  // the last holds things, but no fault touches it

  explicit Caller(Kind kind);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller();

 private:
  Kind outer_;
};

}  // namespace lodger::faults
