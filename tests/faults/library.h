// Calls the shared library, which is opened at run time, as Python and the JVM open it.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>

#include "faults/interposer.h"
#include "lodger/lodger.h"

namespace lodger::faults {

inline const char* LibraryPath() {
  const char* other = std::getenv("LODGER_LIBRARY");
  return other != nullptr ? other : LODGER_LIBRARY_FILE;
}

inline void* SymbolOfLibrary(const char* name) {
  static void* const library = dlopen(LibraryPath(), RTLD_NOW);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) throw std::runtime_error(dlerror());
  return symbol;
}

template <class Result, class... Parameters>
auto CalledAs(Caller::Kind kind, Result (*function)(Parameters...)) {
  return [=](Parameters... arguments) {
    const Caller library(kind);
    return function(arguments...);
  };
}

// LODGER(model_load)(model) calls lodger_model_load. With LODGER_SPARED, no fault touches the calling thread.
#define LODGER_AS(kind, name) \
  CalledAs(Caller::kind, reinterpret_cast<decltype(&lodger_##name)>(SymbolOfLibrary("lodger_" #name)))
#define LODGER(name) LODGER_AS(kLibrary, name)
#define LODGER_SPARED(name) LODGER_AS(kSparedLibrary, name)

}  // namespace lodger::faults
