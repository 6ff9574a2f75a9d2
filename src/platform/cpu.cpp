#include "platform/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#error "Lodger runs on x86-64 and on 64-bit Arm."
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <array>

namespace lodger {
namespace {

#ifdef __x86_64__
constexpr uint64_t kStandardMode = 0x1f80;  // MXCSR with every exception masked
constexpr uint64_t kFlushBits = 0x8040;     // flush results to zero, and read subnormals as zero
uint64_t ReadMode() { return _mm_getcsr(); }
void WriteMode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }

struct Leaf {
  Leaf(unsigned leaf, unsigned sub_leaf) { __get_cpuid_count(leaf, sub_leaf, &a, &b, &c, &d); }
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
};

bool HasAll(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }
#else
constexpr uint64_t kStandardMode = 0;  // FPCR
constexpr uint64_t kFlushBits = 1 << 24;
uint64_t ReadMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void WriteMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

}  // namespace

CpuFeatures DetectCpu() {
  CpuFeatures features;
#ifdef __x86_64__
  features.amd = Leaf(0, 0).b == signature_AMD_ebx;
  if (!HasAll(Leaf(1, 0).c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return features;
  constexpr unsigned kYmmState = 0x06;
  constexpr unsigned kZmmState = 0xe6;
  constexpr unsigned kAvxVnniBit = 1 << 4;
  unsigned saved_state = 0;
  asm volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  const Leaf extended(7, 0);
  features.avx2 = HasAll(saved_state, kYmmState) && HasAll(extended.b, bit_AVX2);
  features.avx_vnni = features.avx2 && extended.a >= 1 && HasAll(Leaf(7, 1).a, kAvxVnniBit);
  features.avx512_vnni = features.avx2 && HasAll(saved_state, kZmmState) && HasAll(extended.c, bit_AVX512VNNI) &&
                         HasAll(extended.b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
#elif defined(__APPLE__)
  const auto has = [](const char* name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
  };
  features.dot_product = has("hw.optional.arm.FEAT_DotProd");
  features.i8mm = features.dot_product && has("hw.optional.arm.FEAT_I8MM");
#elif defined(__linux__)
  // The kernel reports only what all cores have. Older headers lack these two names.
  constexpr uint64_t kHwcapDotProduct = 1 << 20;
  constexpr uint64_t kHwcap2I8mm = 1 << 13;
  features.dot_product = (getauxval(AT_HWCAP) & kHwcapDotProduct) != 0;
  features.i8mm = features.dot_product && (getauxval(AT_HWCAP2) & kHwcap2I8mm) != 0;
#endif
  return features;
}

std::string CpuName() {
#ifdef __x86_64__
  const std::array brand = {Leaf(0x80000002, 0), Leaf(0x80000003, 0), Leaf(0x80000004, 0)};
  std::string name(reinterpret_cast<const char*>(brand.data()), sizeof brand);
  name.resize(std::min(name.find('\0'), name.size()));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
#else
  return "";
#endif
}

void RelaxCpu() {
#ifdef __x86_64__
  _mm_pause();
#else
  asm volatile("isb");  // "yield" takes no time on most cores
#endif
}

FloatMode::FloatMode(Subnormals subnormals) : saved_(ReadMode()) {
  WriteMode(kStandardMode | (subnormals == Subnormals::kFlush ? kFlushBits : 0));
}

FloatMode::~FloatMode() { WriteMode(saved_); }

}  // namespace lodger
