#include <algorithm>
#include <array>

#include "backend/cpu/kernel_set.h"
#include "base/utf8.h"
#include "platform/cpu.h"

namespace lodger::cpu {

extern const KernelSet kPortableKernels;
#ifdef __x86_64__
extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvxVnniKernels;
extern const KernelSet kAvx512Kernels;
#else
extern const KernelSet kNeonKernels;
extern const KernelSet kDotprodKernels;
extern const KernelSet kI8mmKernels;
#endif

namespace {

constexpr std::array kSets = {
    InstructionSet{"portable", [] { return true; }, &kPortableKernels},
#if defined(LODGER_ONLY_PORTABLE)
#elif defined(__x86_64__)
    InstructionSet{"avx2", [] { return DetectCpu().avx2; }, &kAvx2Kernels},
    InstructionSet{"avx-vnni", [] { return DetectCpu().avx_vnni; }, &kAvxVnniKernels},
    InstructionSet{"avx512", [] { return DetectCpu().avx512_vnni; }, &kAvx512Kernels},
#else
    InstructionSet{"neon", [] { return true; }, &kNeonKernels},
    InstructionSet{"dotprod", [] { return DetectCpu().dot_product; }, &kDotprodKernels},
    InstructionSet{"i8mm", [] { return DetectCpu().i8mm; }, &kI8mmKernels},
#endif
};

}  // namespace

std::span<const InstructionSet> InstructionSets() { return kSets; }

const InstructionSet& BestInstructionSet(std::string_view cap) {
  std::string wanted = AsciiLower(cap);
  std::ranges::replace(wanted, '_', '-');
  const InstructionSet* best = kSets.data();
  std::string names;
  for (const InstructionSet& set : kSets) {
    if (set.supported()) best = &set;
    if (set.name == wanted) return *best;
    names += Concat(names.empty() ? "" : ", ", set.name);
  }
  if (!cap.empty())
    Fail(ErrorCode::kInvalidArgument, "LODGER_CPU is ", Quoted(cap), ". It can be one of: ", names, ".");
  return *best;
}

}  // namespace lodger::cpu
