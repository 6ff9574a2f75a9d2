#include "backend/cuda/driver.h"

#include <cudaTypedefs.h>

#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "platform/system_library.h"

namespace lodger::cuda {
namespace {

// A macro in cuda.h turns a name into the symbol that goes with today's structures. Where there is none, the name
// stays.
constexpr bool IsCurrentSymbol(std::string_view symbol, std::string_view name, std::string_view expanded) {
  return expanded == symbol || expanded == name;
}

#define LODGER_CUDA_TEXT(text) #text
#define LODGER_CUDA_CHECK(member, name, suffix, since)                                                            \
  static_assert(std::is_same_v<decltype(Driver::member), PFN_##name##_v##since>, #name " has another signature"); \
  static_assert(IsCurrentSymbol(#name #suffix, #name, LODGER_CUDA_TEXT(name)), #name " has another symbol");      \
  static_assert((since) <= kOldestDriver, #name " needs a later driver");
LODGER_CUDA_FUNCTIONS(LODGER_CUDA_CHECK)
#undef LODGER_CUDA_CHECK
#undef LODGER_CUDA_TEXT

// Naming the GPUs takes no later function.
constexpr int kOldestDriverToSurvey = 6000;

}  // namespace

std::shared_ptr<const Driver> Driver::Start(std::string& absence) {
  std::string reason;
  const auto library = SystemLibrary::Open({.posix = "libcuda.so.1", .windows = "nvcuda.dll"}, reason);
  if (!library) {
    absence = Concat("NVIDIA's driver cannot be loaded (", reason, "). If this machine has an NVIDIA GPU, install it.");
    return nullptr;
  }

  auto driver = std::make_shared<Driver>();
  const char* missing = nullptr;
  bool can_survey = true;
  const auto find = [&]<class Pointer>(Pointer& function, const char* symbol, int since) {
    function = library->Find<Pointer>(symbol);
    if (function != nullptr) return;
    if (missing == nullptr) missing = symbol;
    if (since <= kOldestDriverToSurvey) can_survey = false;
  };
#define LODGER_CUDA_FIND(member, name, suffix, since) find(driver->member, #name #suffix, since);
  LODGER_CUDA_FUNCTIONS(LODGER_CUDA_FIND)
#undef LODGER_CUDA_FIND

  // An old driver lacks functions too, but its age is the better reason.
  const bool has_version = driver->get_version != nullptr && driver->get_version(&driver->version) == CUDA_SUCCESS;
  if (has_version && driver->version < kOldestDriver) {
    driver->refusal = Concat("NVIDIA's driver is for CUDA ", VersionName(driver->version), ", and Lodger needs ",
                             VersionName(kOldestDriver), " or later. Update the driver.");
  } else if (missing != nullptr) {
    driver->refusal = Concat("NVIDIA's driver lacks the function ", missing, ". Install the driver again.");
  } else if (!has_version) {
    driver->refusal = "NVIDIA's driver does not tell its version. Install the driver again.";
  }

  if (!can_survey) {
    absence = driver->refusal;
    return nullptr;
  }
  if (const CUresult result = driver->init(0); result != CUDA_SUCCESS) {
    absence = driver->Absence(result);
    return nullptr;
  }
  return driver;
}

std::string Driver::Describe(CUresult result) const {
  const char* name = nullptr;
  const char* words = nullptr;
  if (get_error_name(result, &name) != CUDA_SUCCESS || get_error_string(result, &words) != CUDA_SUCCESS) {
    return Concat("CUDA error ", static_cast<int>(result));
  }
  return Concat(words, " (", name, ")");
}

std::string Driver::Absence(CUresult result) const {
  const std::string failure = Concat("NVIDIA's driver does not start: ", Describe(result), ".");
  switch (result) {
    case CUDA_ERROR_NO_DEVICE:
      return "NVIDIA's driver finds no GPU. If there is one, see whether CUDA_VISIBLE_DEVICES hides it.";
    case CUDA_ERROR_STUB_LIBRARY:
      return "The CUDA library that was found is a toolkit's stub. Take its folder, \"stubs\", off the library path.";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return failure + " If it has just been updated, restart the machine.";
    case CUDA_ERROR_NOT_INITIALIZED:
      return failure + " If this process was forked from one that used CUDA, start it afresh instead.";
    default:
      return failure + " See whether nvidia-smi works, and restart the machine if it does not.";
  }
}

std::string VersionName(int version) { return Concat(version / 1000, ".", version % 1000 / 10); }

}  // namespace lodger::cuda
