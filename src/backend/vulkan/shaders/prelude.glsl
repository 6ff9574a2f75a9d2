// The language of docs/gpu-kernels.md, in GLSL.
//
// Defines: ARGUMENTS and VARIANT, from gpu/kernels/list.h; HAS_SUBGROUPS for shuffles, which needs a pipeline with full
// subgroups of kLanes threads; HAS_DOT_PRODUCT for integer dot products.
// Specialisation constants: 0 is kLanes, 1 is Launch::staged_words (at least 4), and 2 to 4 are Launch::formats.
// Bindings 0 to 3 of set 0 are Launch::buffers, and the arguments are push constants.
#extension GL_EXT_control_flow_attributes : require
#ifdef HAS_SUBGROUPS
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#ifdef HAS_DOT_PRODUCT
#extension GL_EXT_integer_dot_product : require
#endif

#define FUNCTION
#define PURE
#define CONSTANT const
#define INOUT(type) inout type
#define UNROLL [[unroll]]
#define NO_UNROLL [[dont_unroll]]
#define SHARED(type, name, count) shared type name[count]

#include "backend/gpu/kernels/arguments.h"

layout(local_size_x = kThreads) in;
const uint kVariant = uint(VARIANT);
layout(constant_id = 1) const uint kStagedWords = 4u;
layout(constant_id = 2) const uint kFirstFormat = 0u;
layout(constant_id = 3) const uint kSecondFormat = 0u;
layout(constant_id = 4) const uint kThirdFormat = 0u;

layout(push_constant) uniform Arguments { ARGUMENTS args; };

layout(binding = 0) readonly buffer Batch { uint batch[]; };
layout(binding = 1) buffer Arena { float arena[]; };
layout(binding = 1) buffer ArenaVectors { vec4 arena_vectors[]; };
layout(binding = 1) buffer ArenaWords { uint arena_words[]; };
layout(binding = 1) buffer ArenaQuads { uvec4 arena_quads[]; };
layout(binding = 1) coherent buffer CoherentArena { float coherent_arena[]; };
layout(binding = 2) readonly buffer Constants { float constants[]; };
layout(binding = 2) readonly buffer ConstantVectors { vec4 constant_vectors[]; };
layout(binding = 3) readonly buffer WeightWords { uint weight_words[]; };
layout(binding = 3) readonly buffer WeightPairs { uvec2 weight_pairs[]; };
layout(binding = 3) readonly buffer WeightQuads { uvec4 weight_quads[]; };
layout(binding = 3) buffer State { float state[]; };
layout(binding = 3) buffer StateWords { uint state_words[]; };
layout(binding = 3) buffer StatePairs { uvec2 state_pairs[]; };
layout(binding = 3) buffer StateQuads { uvec4 state_quads[]; };

shared uint staged[kStagedWords];
uvec4 StagedQuad(uint word) { return uvec4(staged[word], staged[word + 1u], staged[word + 2u], staged[word + 3u]); }

#ifdef HAS_SUBGROUPS
layout(constant_id = 0) const uint kLanes = 1u;
// Vulkan does not say how subgroups lie among the local indices.
uint Thread() { return gl_SubgroupID * kLanes + gl_SubgroupInvocationID; }
float Shuffle(float value, uint mask) { return subgroupShuffleXor(value, mask); }
#else
const uint kLanes = 1u;
uint Thread() { return gl_LocalInvocationIndex; }
float Shuffle(float value, uint mask) { return value; }  // no mask is below kLanes
#endif

uint GroupX() { return gl_WorkGroupID.x; }
uint GroupY() { return gl_WorkGroupID.y; }
uint GroupZ() { return gl_WorkGroupID.z; }
uint GroupsX() { return gl_NumWorkGroups.x; }
void Barrier() { barrier(); }

#ifdef HAS_DOT_PRODUCT
int Dot4(uint a, uint b, int sum) { return sum + dotPacked4x8EXT(int(a), int(b)); }
#else
ivec4 BytesOf(uint word) { return (ivec4(word) << ivec4(24, 16, 8, 0)) >> 24; }
int Dot4(uint a, uint b, int sum) {
  const ivec4 products = BytesOf(a) * BytesOf(b);
  return sum + products.x + products.y + products.z + products.w;
}
#endif

uint LookUp(uvec4 table, uint codes) {
  uint bytes = 0u;
  UNROLL for (uint shift = 0u; shift < 32u; shift += 8u) {
    const uint code = codes >> shift;
    const uvec2 pair = (code & 8u) != 0u ? table.zw : table.xy;
    bytes |= ((((code & 4u) != 0u ? pair.y : pair.x) >> ((code & 3u) * 8u)) & 255u) << shift;
  }
  return bytes;
}

float LowHalf(uint word) { return unpackHalf2x16(word).x; }
float HighHalf(uint word) { return unpackHalf2x16(word).y; }
uint PackHalves(float low, float high) { return packHalf2x16(vec2(low, high)); }

uint AtomicAdd(uint index, uint value) { return atomicAdd(arena_words[index], value); }
void Publish(uint index, float value) { coherent_arena[index] = value; }
float Observe(uint index) { return coherent_arena[index]; }
void Fence() { memoryBarrierBuffer(); }

// Formats that a launch does not have are 0, and the driver drops their branches. The call keeps glslc from making the
// test a specialisation constant, which not every driver folds.
bool IsAbsent(uint format) { return format == 0u; }
#define WITH_FORMAT(list, value, statement) \
  if (IsAbsent(kSecondFormat) || (value) == kFirstFormat) { \
    const uint kFormat = kFirstFormat; \
    statement; \
  } else if (IsAbsent(kThirdFormat) || (value) == kSecondFormat) { \
    const uint kFormat = kSecondFormat; \
    statement; \
  } else { \
    const uint kFormat = kThirdFormat; \
    statement; \
  }
