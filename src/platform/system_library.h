// A library of the system or of a driver, opened by hand, so that Lodger starts on a machine without it.
#pragma once

#include <optional>
#include <string>

namespace lodger {

// Its code stays mapped until the process ends, since a driver may leave threads and exit handlers that run it. Opening
// it again costs nothing, and leaks nothing.
class SystemLibrary {
 public:
  // What each system calls it. A name has no folder, and is null where the system has no such library.
  struct Names {
    const char* posix = nullptr;
    const char* android = nullptr;
    const char* windows = nullptr;
  };

  // Windows looks in its own folder alone, and never in the current one or along the PATH. On failure `reason` gets the
  // name and the system's own words, with no full stop.
  static std::optional<SystemLibrary> Open(const Names& names, std::string& reason);

  // Null if there is none.
  template <class Pointer>
  Pointer Find(const char* name) const {
    return reinterpret_cast<Pointer>(Address(name));
  }

 private:
  explicit SystemLibrary(void* handle) : handle_(handle) {}
  void* Address(const char* name) const;

  void* handle_;
};

}  // namespace lodger
