// As it loads, MinGW's winpthreads would put an exception handler ahead of all of the host's, only so that debuggers
// can learn the names of threads. The linker's --wrap leads that call here, and winpthreads takes null for a refusal.
#include "platform/windows/win32.h"

namespace {

void* WINAPI AddNoHandler(ULONG /*first*/, PVECTORED_EXCEPTION_HANDLER /*handler*/) { return nullptr; }

}  // namespace

extern "C" {
auto* __wrap___imp_AddVectoredExceptionHandler = &AddNoHandler;  // NOLINT(readability-identifier-naming)
}
