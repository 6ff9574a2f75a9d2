// The stand-in driver's objects, and the checks that its calls share. Its rules are those of cuda.h's comments.
#pragma once

// The header gives each definition its signature and its versioned name. The older versions are not exported.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <exception>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "cuda/driver/host_kernel.h"
#include "cuda/driver/image.h"
#include "cuda/driver/stand_in.h"
#include "cuda/emulation/fenced_memory.h"
#include "cuda/emulation/grid.h"

namespace lodger::stand_in {

// Ends a call. With a reason it is the caller's mistake, which is printed and counted.
struct Failure : std::exception {
  Failure(CUresult result, const char* reason) : code(result), misuse(reason) {}

  CUresult code;
  const char* misuse;
};

inline void Require(bool condition, CUresult code, const char* misuse = nullptr) {
  if (!condition) throw Failure{code, misuse};
}

struct Context;

struct Object {
  virtual ~Object() = default;
  Context* context = nullptr;  // whose end destroys it; none for a graph
};

struct Allocation : Object {
  explicit Allocation(size_t bytes) : memory(bytes) {}
  emulation::FencedMemory memory;
  bool on_device = false;
};

// A place in an allocation, which may have been freed by the time that the work runs.
struct Address {
  std::weak_ptr<Allocation> allocation;
  size_t offset = 0;
};

struct Module : Object {
  Image image;
};

struct Function : Object {
  const Module* module = nullptr;
  Entry entry;
  int architecture = 0;
  const HostKernel* kernel = nullptr;
};

struct Node {
  std::vector<size_t> dependencies;
  Context* context = nullptr;
  std::vector<Address> addresses;  // a copy's source and destination, or a kernel's pointers
  size_t copied_bytes = 0;         // 0 for a kernel
  std::weak_ptr<Function> function;
  emulation::Grid grid;
  std::vector<std::string> parameters;
};

struct Graph : Object {
  std::vector<Node> nodes;
  std::map<CUgraphNode, size_t> handles;
};

struct Stream;

struct Executable : Object {
  std::vector<Node> nodes;  // in the order in which they run
  std::weak_ptr<Stream> last_stream;
  uint64_t last_launch = 0;
};

struct Stream : Object {
  struct Launch {
    std::shared_ptr<Executable> executable;
    bool fails = false;
  };
  struct Capture {
    CUstreamCaptureMode mode;
    std::thread::id thread;
    bool invalidated = false;
  };
  std::vector<Launch> pending;
  uint64_t launched = 0;
  std::unique_ptr<Capture> capture;
};

struct Event : Object {
  std::weak_ptr<Stream> stream;
  uint64_t launch = 0;
  bool queried = false;
};

struct Context : Object {
  CUdevice device = 0;
  int primary_users = 0;
  std::vector<std::shared_ptr<Stream>> streams;  // destroyed ones too, whose work goes on
};

struct Settings {
  int64_t driver = 12060;
  int64_t capability = 75;
  int64_t devices = 1;
  int64_t memory = int64_t{6} << 30;
  int64_t multiprocessors = 4;
  int64_t integrated = 0;
  int64_t compute_mode = CU_COMPUTEMODE_DEFAULT;
  int64_t seed = 1;
  int64_t wrong_results = 0;
  int64_t crash = 0;
  // These count down, and the call that takes one to 0 fails.
  int64_t fail_allocation = 0;
  int64_t fail_launch = 0;
  int64_t fail_call = 0;
  std::string failing_call;
  int failing_code = 0;
  std::string report;
};

inline bool IsDue(int64_t& countdown) {
  if (countdown <= 0) return false;
  return --countdown == 0;
}

struct Driver {
  Settings settings;
  StandInCounts counts;
  std::vector<int64_t> runs = std::vector<int64_t>(HostKernels().size());
  int initialised_in = 0;  // the process
  CUresult sticky = CUDA_SUCCESS;
  std::vector<int64_t> used_bytes;  // for each device
  // By handle, or by address for memory. No handle or device address is given twice.
  std::map<uintptr_t, std::shared_ptr<Object>> objects;
};

struct ThreadState {
  CUcontext stack[32];
  size_t depth;
  CUstreamCaptureMode capture_mode;
};

Driver& TheDriver();
ThreadState& ThisThread();
int ProcessId();
void Complain(const char* who, const char* what);

enum class Needs {
  kNothing,
  kInit,
  kHealth,   // and that no launch has failed
  kContext,  // and a current context
};

CUresult Serve(const char* name, Needs needs, void (*body)(const void*), const void* closure);

// Runs a call under the driver's lock.
template <class Body>
CUresult Call(const char* name, Needs needs, const Body& body) {
  return Serve(name, needs, [](const void* closure) { (*static_cast<const Body*>(closure))(); }, &body);
}

// `count` addresses in a row, for device memory. A processor faults on each of them.
uintptr_t NewHandle(size_t count = 1);
uintptr_t Keep(std::shared_ptr<Object> object, uintptr_t handle = NewHandle());
void Forget(uintptr_t handle);
const std::shared_ptr<Object>& Lookup(uintptr_t handle);

template <class Handle>
void Give(Handle* out, std::shared_ptr<Object> object) {
  *out = reinterpret_cast<Handle>(Keep(std::move(object)));
}

template <class Handle>
void Forget(Handle* handle) {
  Forget(reinterpret_cast<uintptr_t>(handle));
}

template <class Kind>
std::shared_ptr<Kind> Find(const void* handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) {
  std::shared_ptr<Kind> object = std::dynamic_pointer_cast<Kind>(Lookup(reinterpret_cast<uintptr_t>(handle)));
  Require(object != nullptr, otherwise, "the handle is null, destroyed or of another kind");
  return object;
}

Context& Current();
void RequireGiven(const void* pointer);
void RequireCurrent(const Object& object);

// Counts a call that may run out of memory, and fails it if its turn has come.
void Allocating();
// For a call that is not safe beside a stream's capture.
void RequireNoCapture();

Address Resolve(uintptr_t address, size_t bytes, const Context& context);

// Does the stream's work, up to that number of launches. A failure becomes the sticky error.
void RunUntil(Stream& stream, uint64_t launch);
void RunNodes(const std::vector<Node>& nodes);

}  // namespace lodger::stand_in
