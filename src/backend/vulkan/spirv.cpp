#include "backend/vulkan/spirv.h"

#include <cstring>
#include <map>

namespace lodger::vulkan {
namespace {

// From the SPIR-V specification. An instruction's first word holds its length and its opcode.
constexpr size_t kHeaderWords = 5;
constexpr uint32_t kOpConstant = 43;
constexpr uint32_t kOpSpecConstant = 50;
constexpr uint32_t kOpDecorate = 71;
constexpr uint32_t kOpLoopMerge = 246;
constexpr uint32_t kSpecIdDecoration = 1;
constexpr uint32_t kUnrollControl = 1;
constexpr uint32_t kDontUnrollControl = 2;

}  // namespace

std::vector<uint32_t> Specialised(std::span<const std::byte> code, std::span<const uint32_t> constants, bool unroll) {
  std::vector<uint32_t> words(code.size() / sizeof(uint32_t));
  std::memcpy(words.data(), code.data(), code.size());
  std::vector<uint32_t> result(words.begin(), words.begin() + kHeaderWords);
  std::map<uint32_t, uint32_t> values;  // by the id of the result; decorations come before constants
  for (std::span rest = std::span(words).subspan(kHeaderWords); !rest.empty();) {
    const std::span instruction = rest.first(rest[0] >> 16);
    rest = rest.subspan(instruction.size());
    const uint32_t opcode = instruction[0] & 0xffff;
    if (opcode == kOpDecorate && instruction[2] == kSpecIdDecoration) {
      values[instruction[1]] = constants[instruction[3]];
      continue;
    }
    if (opcode == kOpSpecConstant) {
      instruction[0] += kOpConstant - kOpSpecConstant;
      instruction[3] = values.at(instruction[2]);
    }
    if (opcode == kOpLoopMerge && !unroll) instruction[3] = (instruction[3] & ~kUnrollControl) | kDontUnrollControl;
    result.insert(result.end(), instruction.begin(), instruction.end());
  }
  return result;
}

}  // namespace lodger::vulkan
