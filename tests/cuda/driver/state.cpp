#include "cuda/driver/state.h"

#include <unistd.h>

#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#ifdef _WIN32
#include <windows.h>
#endif

namespace lodger::stand_in {
namespace {

constexpr int kMisusedStatus = 70;

constexpr std::pair<const char*, int64_t Settings::*> kNumbers[] = {
    {"DRIVER", &Settings::driver},
    {"CAPABILITY", &Settings::capability},
    {"DEVICES", &Settings::devices},
    {"MEMORY", &Settings::memory},
    {"MULTIPROCESSORS", &Settings::multiprocessors},
    {"INTEGRATED", &Settings::integrated},
    {"COMPUTE_MODE", &Settings::compute_mode},
    {"SEED", &Settings::seed},
    {"WRONG_RESULTS", &Settings::wrong_results},
    {"CRASH", &Settings::crash},
    {"FAIL_ALLOCATION", &Settings::fail_allocation},
    {"FAIL_LAUNCH", &Settings::fail_launch},
};

bool Parse(Settings& settings, const std::string& name, const char* value) {
  if (name == "REPORT") return !(settings.report = value).empty();
  if (name == "FAIL_CALL") {
    char call[64];
    int turn = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): a test writes these small numbers
    if (std::sscanf(value, "%63[^:]:%d:%d", call, &turn, &settings.failing_code) != 3) return false;
    settings.failing_call = call;
    settings.fail_call = turn;
    return true;
  }
  for (const auto& [known, member] : kNumbers) {
    if (name != known) continue;
    char* end = nullptr;
    settings.*member = std::strtoll(value, &end, 10);
    return end != value && *end == 0;
  }
  return false;
}

void Set(Settings& settings, const char* name, const char* value) {
  if (!value || Parse(settings, name, value)) return;
  std::fprintf(stderr, "cuda stand-in: CUDA_STAND_IN_%s=%s means nothing\n", name, value);
  std::_Exit(kMisusedStatus);
}

Driver FromEnvironment() {
  Driver driver;
  const auto read = [&](const char* name) {
    Set(driver.settings, name, std::getenv(("CUDA_STAND_IN_" + std::string(name)).c_str()));
  };
  for (const auto& number : kNumbers) read(number.first);
  read("FAIL_CALL");
  read("REPORT");
  return driver;
}

void WriteReport(const Driver& driver) {
  std::FILE* file = std::fopen(driver.settings.report.c_str(), "w");
  if (!file) return Complain("the report", "it cannot be written");
  std::fputs("{", file);
#define CUDA_STAND_IN_PRINT(name) std::fprintf(file, "\"" #name "\": %s, ", std::to_string(driver.counts.name).c_str());
  CUDA_STAND_IN_COUNTS(CUDA_STAND_IN_PRINT)
  std::fputs("\"runs\": {", file);
  for (size_t i = 0; i < driver.runs.size(); ++i) {
    const HostKernel& kernel = HostKernels()[i];
    std::fprintf(file, "%s\"%s sm_%d\": %s", i ? ", " : "", kernel.name, kernel.architecture,
                 std::to_string(driver.runs[i]).c_str());
  }
  std::fputs("}}\n", file);
  std::fclose(file);
}

struct Process {
  Process() {
#ifdef _WIN32
    // The counts must outlast FreeLibrary. On Linux the linker sees to that.
    HMODULE self = nullptr;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, L"nvcuda.dll", &self);
#endif
  }
  std::mutex mutex;
  Driver driver = FromEnvironment();
};

// Never destroyed, since a model may still be open at exit.
Process& TheProcess() {
  static Process& process = *new Process;
  return process;
}

// A destructor drops the errors that it gets, so a mistake also fails the process.
[[gnu::destructor]] void AtExit() {
  const Driver& driver = TheDriver();
  if (driver.initialised_in != 0 && driver.initialised_in != ProcessId()) return;
  if (!driver.settings.report.empty()) WriteReport(driver);
  if (driver.counts.misuses == 0) return;
  std::fflush(nullptr);
  std::_Exit(kMisusedStatus);
}

void Admit(const char* name, Needs needs) {
  Driver& driver = TheDriver();
  Settings& settings = driver.settings;
  ++driver.counts.calls;
  // A name matches with or without its version.
  const size_t length = settings.failing_call.size();
  if (std::strncmp(name, settings.failing_call.c_str(), length) == 0 && !std::isalnum(name[length])) {
    Require(!IsDue(settings.fail_call), static_cast<CUresult>(settings.failing_code));
  }
  if (needs == Needs::kNothing) return;
  Require(driver.initialised_in != 0, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  Require(driver.initialised_in == ProcessId(), CUDA_ERROR_NOT_INITIALIZED);
  Require(settings.driver >= 12000 || std::strcmp(name, "cuGraphAddKernelNode_v2") != 0, CUDA_ERROR_NOT_FOUND,
          "a driver of this age has no such function");
  if (needs == Needs::kContext) Current();
  if (needs != Needs::kInit) Require(driver.sticky == CUDA_SUCCESS, driver.sticky);
}

}  // namespace

Driver& TheDriver() { return TheProcess().driver; }

ThreadState& ThisThread() {
  thread_local ThreadState state = {.capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL};
  return state;
}

int ProcessId() { return getpid(); }

void Complain(const char* who, const char* what) {
  ++TheDriver().counts.misuses;
  std::fprintf(stderr, "cuda stand-in: %s: %s\n", who, what);
}

CUresult Serve(const char* name, Needs needs, void (*body)(const void*), const void* closure) {
  const std::lock_guard lock(TheProcess().mutex);
  try {
    Admit(name, needs);
    body(closure);
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    if (failure.misuse) Complain(name, failure.misuse);
    return failure.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

uintptr_t NewHandle(size_t count) {
  // Not canonical, with four levels of page tables or five. An allocation is promised only this alignment.
  constexpr uintptr_t kAlignment = 256;
  static uintptr_t next = uintptr_t{0x0de} << 52;
  return std::exchange(next, next + (count / kAlignment + 2) * kAlignment);
}

uintptr_t Keep(std::shared_ptr<Object> object, uintptr_t handle) {
  Driver& driver = TheDriver();
  driver.objects[handle] = std::move(object);
  ++driver.counts.live_objects;
  return handle;
}

void Forget(uintptr_t handle) {
  Driver& driver = TheDriver();
  if (const auto* allocation = dynamic_cast<Allocation*>(Lookup(handle).get()); allocation && allocation->on_device) {
    driver.used_bytes[allocation->context->device] -= static_cast<int64_t>(allocation->memory.size());
    driver.counts.device_bytes -= static_cast<int64_t>(allocation->memory.size());
  }
  driver.objects.erase(handle);
  --driver.counts.live_objects;
}

const std::shared_ptr<Object>& Lookup(uintptr_t handle) {
  static const std::shared_ptr<Object> none;
  const auto found = TheDriver().objects.find(handle);
  return found == TheDriver().objects.end() ? none : found->second;
}

Context& Current() {
  const ThreadState& thread = ThisThread();
  Require(thread.depth > 0, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  return *Find<Context>(thread.stack[thread.depth - 1], CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

void RequireGiven(const void* pointer) { Require(pointer != nullptr, CUDA_ERROR_INVALID_VALUE, "a pointer is null"); }

void RequireCurrent(const Object& object) {
  Require(object.context == &Current(), CUDA_ERROR_INVALID_CONTEXT, "the object belongs to another context");
}

void Allocating() {
  ++TheDriver().counts.allocations;
  Require(!IsDue(TheDriver().settings.fail_allocation), CUDA_ERROR_OUT_OF_MEMORY);
}

}  // namespace lodger::stand_in

using namespace lodger::stand_in;

void StandInCount(StandInCounts* counts) {
  const std::lock_guard lock(TheProcess().mutex);
  *counts = TheDriver().counts;
}

void StandInSet(const char* name, const char* value) {
  const std::lock_guard lock(TheProcess().mutex);
  Set(TheDriver().settings, name, value);
}

void StandInRestart() {
  const std::lock_guard lock(TheProcess().mutex);
  TheDriver() = FromEnvironment();
  ThisThread() = {.capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL};
}
