#include "platform/system_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace lodger {

std::optional<SystemLibrary> SystemLibrary::Open(const Names& names, std::string& reason) {
#ifdef __ANDROID__
  const char* name = names.android;
#else
  const char* name = names.posix;
#endif
  if (name == nullptr) {
    reason = "this system has no such library";
    return std::nullopt;
  }
  if (void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) return SystemLibrary(handle);
  const char* words = dlerror();
  reason = words == nullptr ? "it cannot be loaded" : words;
  // The words may name only a library that this one needs.
  if (reason.find(name) == std::string::npos) reason = Concat(name, ": ", reason);
  return std::nullopt;
}

void* SystemLibrary::Address(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) dlerror();  // or the host would find our error
  return address;
}

}  // namespace lodger
