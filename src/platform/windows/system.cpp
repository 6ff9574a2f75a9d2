#include "platform/system.h"

#include <cstring>

#include "base/error.h"
#include "platform/windows/win32.h"

namespace lodger {

std::optional<std::string> Environment(const char* name) {
  constexpr DWORD kLongest = 32767;
  const std::wstring wide_name(name, name + std::strlen(name));
  std::wstring value(kLongest, 0);
  const DWORD size = GetEnvironmentVariableW(wide_name.c_str(), value.data(), kLongest);
  if (size == 0 || size >= kLongest) return std::nullopt;
  return Narrow({value.data(), size});
}

std::optional<std::string> UserCacheFolder() { return Environment("LOCALAPPDATA"); }

// The system's generator would load another DLL into the host.
uint64_t RandomSeed() {
  LARGE_INTEGER first;
  LARGE_INTEGER ticks;
  QueryPerformanceCounter(&first);
  do {
    QueryPerformanceCounter(&ticks);
  } while (ticks.QuadPart == first.QuadPart);  // so that no earlier call on this thread saw the same
  FILETIME now;
  GetSystemTimeAsFileTime(&now);
  uint64_t seed = ticks.QuadPart;
  for (const uint64_t part : {GetCurrentThreadId(), now.dwLowDateTime, now.dwHighDateTime}) {
    seed *= 0x9e3779b97f4a7c15;
    seed ^= (seed >> 32) ^ part;
  }
  return seed;
}

// Setting the clock moves the time of the boot, and its bias by as much.
std::string BootId() {
  constexpr int kSystemTimeOfDayInformation = 3;
  struct {
    uint64_t boot_time;
    uint64_t current_time;
    uint64_t zone_bias;
    uint64_t zone;
    uint64_t boot_time_bias;
    uint64_t sleep_time_bias;
  } times{};
  const auto query = FromNtdll<LONG NTAPI(int, void*, ULONG, ULONG*)>("NtQuerySystemInformation");
  if (query == nullptr || query(kSystemTimeOfDayInformation, &times, sizeof times, nullptr) != 0) return "";
  return times.boot_time == 0 ? "" : Concat(times.boot_time - times.boot_time_bias);
}

uint64_t ProcessId() { return GetCurrentProcessId(); }

// GetVersionExW would tell only the newest version that the host program claims to know.
std::string SystemName() {
  OSVERSIONINFOW version = {.dwOSVersionInfoSize = sizeof version};
  if (const auto get = FromNtdll<LONG NTAPI(OSVERSIONINFOW*)>("RtlGetVersion")) get(&version);
  const auto wine = FromNtdll<const char*()>("wine_get_version");
  return Concat("Windows ", version.dwMajorVersion, ".", version.dwMinorVersion, ".", version.dwBuildNumber,
                wine != nullptr ? Concat(", Wine ", wine()) : "");
}

}  // namespace lodger
