// What the processor can do, and how a thread computes on it.
#pragma once

#include <cstdint>
#include <string>

namespace lodger {

// An instruction set counts only if the operating system saves its registers too.
struct CpuFeatures {
  bool amd = false;
  bool avx2 = false;  // with FMA and F16C
  bool avx_vnni = false;
  bool avx512_vnni = false;  // with F, BW, DQ and VL
  bool dot_product = false;  // Arm's SDOT
  bool i8mm = false;         // Arm's SMMLA, with SDOT
};
CpuFeatures DetectCpu();

// The maker's name for the processor, where it tells one.
std::string CpuName();

// Tells the processor that this thread is waiting in a loop.
void RelaxCpu();

enum class Subnormals : uint8_t { kKeep, kFlush };

// For its lifetime this thread rounds to nearest and traps nothing, whatever the host program had chosen.
class FloatMode {
 public:
  explicit FloatMode(Subnormals subnormals);
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode();

 private:
  uint64_t saved_;
};

}  // namespace lodger
