#include "os/process.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "common/failure.h"
#include "os/primitives.h"

namespace lodger::app::os {
namespace {

// A signal handler can reach nothing but globals.
std::atomic<int> interrupt_scopes = 0;
std::atomic<int> interrupts = 0;
std::atomic<bool> second_exits = false;

}  // namespace

bool AbsorbInterrupt() { return interrupt_scopes > 0 && ++interrupts < (second_exits ? 2 : 3); }

InterruptScope::InterruptScope() { ++interrupt_scopes; }
InterruptScope::~InterruptScope() { --interrupt_scopes; }

ShutdownScope::ShutdownScope() {
  second_exits = true;
  CatchTermination();
}

ShutdownScope::~ShutdownScope() { second_exits = false; }

bool InterruptPending() { return interrupts > 0; }
void ClearInterrupt() { interrupts = 0; }

void ThrowIfInterrupted() {
  if (InterruptPending()) throw Interrupted();
}

void Sleep(std::chrono::milliseconds duration) {
  constexpr std::chrono::milliseconds kSlice{50};
  for (; duration.count() > 0; duration -= kSlice) {
    std::this_thread::sleep_for(std::min(duration, kSlice));
    ThrowIfInterrupted();
  }
}

}  // namespace lodger::app::os
