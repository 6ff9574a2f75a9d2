// Where the C++ runtime keeps each thread's exceptions.
#pragma once

#include <cstdint>  // defines __GLIBC__

namespace lodger {

// In a library that was opened at run time, glibc allocates a thread's storage at its first use, and ends the process
// if it cannot. That use is the thread's first exception, which may well be for want of memory. But if a library has a
// TLS descriptor, glibc puts all of its storage in the room that every thread has already, provided that some is left.
// Compilers for Arm use descriptors anyway. This makes one for x86, by being in the library; running it does nothing.
inline void AskForReadyThreadStorage() {
#if defined(__x86_64__) && defined(__GLIBC__)
  asm volatile(
      ".pushsection .tbss, \"awT\", @nobits\n"
      "lodger_thread_anchor%=: .zero 1\n"
      ".popsection\n"
      "leaq lodger_thread_anchor%=@TLSDESC(%%rip), %%rax" ::
          : "rax");
#endif
}

}  // namespace lodger
