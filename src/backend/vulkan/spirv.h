// Settles in a shader what is known only once it is about to be compiled.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace lodger::vulkan {

// Makes plain constants of the specialisation constants, whose ids index `constants`. A driver that optimises before it
// specialises would otherwise keep every format's decoder, and can take gigabytes to compile it.
//
// Without `unroll`, loops are marked to stay loops. A software driver compiles them several times sooner.
std::vector<uint32_t> Specialised(std::span<const std::byte> code, std::span<const uint32_t> constants, bool unroll);

}  // namespace lodger::vulkan
