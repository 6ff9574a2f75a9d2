// Switches between stacks in a few instructions, under both calling conventions of x86-64.
//
// The address sanitizer is not told of a switch, which would cost more than the switch. It needs no telling while code
// on a fiber throws nothing, calls nothing that is [[noreturn]], and is built with no search for uses after return.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lodger::emulation {

struct Fiber {
  void* stack = nullptr;
  void* frame = nullptr;
  void (*next)() = nullptr;
};

// `top` is a multiple of 16, and `entry` never returns.
inline Fiber FiberAt(std::byte* top, void (*entry)()) {
  // A null return address ends a backtrace. Above it is the room that Windows gives a function for its arguments.
  auto* words = reinterpret_cast<uint64_t*>(top) - 5;
  words[0] = 0;
  return {words, nullptr, entry};
}

// The compiler saves the registers that it needs, since all are said to be lost.
[[gnu::always_inline]] inline void Switch(Fiber* from, const Fiber* to) {
  asm volatile(
      "leaq 1f(%%rip), %%rax\n"
      "movq %%rsp, (%0)\n"
      "movq %%rbp, 8(%0)\n"
      "movq %%rax, 16(%0)\n"
      "movq (%1), %%rsp\n"
      "movq 8(%1), %%rbp\n"
      "jmpq *16(%1)\n"
      "1:"
      : "+c"(from), "+d"(to)
      :
      : "rax", "rbx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2",
        "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
        "cc", "memory");
}

}  // namespace lodger::emulation
