// A RopeStoreStep. A group has one head of one row: of the queries, the keys or the values, in that order.
#include "backend/gpu/kernels/reduce.h"
// These need it.
#include "backend/gpu/kernels/moments.h"
#include "backend/gpu/kernels/rounding.h"
#include "backend/gpu/kernels/state.h"

SHARED(float, normed, kMaxHeadSize);

FUNCTION float Turned(uint pairs, uint feature) {
  if (feature >= args.shape.head_size) return 0.0f;
  if (feature >= 2u * pairs) return normed[feature];
  const uint pair = feature < pairs ? feature : feature - pairs;
  const uint turns = batch[RowAt(GroupX()) + kRowTurns] + args.turns + pair;
  const float other = feature < pairs ? -normed[feature + pairs] : normed[pair];
  return normed[feature] * uintBitsToFloat(batch[turns]) + other * uintBitsToFloat(batch[turns + pairs]);
}

FUNCTION float WithinHalf(float value) { return abs(value) > 65504.0f ? clamp(value, -65504.0f, 65504.0f) : value; }

FUNCTION void Store(bool is_key, uint head) {
  const uint size = args.shape.head_size;
  const uint pairs = is_key ? args.pairs : 0u;
  const uint position = batch[RowAt(GroupX()) + kRowPosition];
  const uint slot = position % kPagePositions;
  const uint at = KeysAt(GroupX(), head, position) + (is_key ? 0u : PageHeadWords(args.shape.format, size));
  const uint feature = 4u * Thread();
  const uint index = is_key ? KeyIndex(slot, feature) : ValueIndex(slot, feature);
  const vec4 values = vec4(Turned(pairs, feature), Turned(pairs, feature + 1u), Turned(pairs, feature + 2u),
                           Turned(pairs, feature + 3u));
  if (args.shape.format == kFormatF16) {
    if (feature >= Padded(size, 8u)) return;
    state_pairs[at / 2u + index / 4u] = uvec2(PackHalves(WithinHalf(values.x), WithinHalf(values.y)),
                                              PackHalves(WithinHalf(values.z), WithinHalf(values.w)));
    return;
  }
  const Rounded rounded = Round(values);
  if (feature >= size) return;
  state_words[at + index / 4u] = rounded.codes;
  if (feature % 32u == 0u)
    state[at + (is_key ? KeyScaleAt(slot, feature) : ValueScaleAt(slot, feature))] = rounded.scale;
}

FUNCTION void Main() {
  if (GroupX() >= batch[kRowCount + args.outputs_only]) return;
  const uint size = args.shape.head_size;
  const bool is_query = GroupY() < args.query_heads;
  const bool is_key = !is_query && GroupY() < args.query_heads + args.shape.heads;
  const uint head = is_query ? GroupY() : GroupY() - args.query_heads - (is_key ? 0u : args.shape.heads);
  const uint offset = GroupX() * StrideOf((is_query ? args.query_heads : args.shape.heads) * size) + head * size;
  const uint at = (is_query ? args.queries : is_key ? args.keys : args.values) + offset;
  NormSpec norm = args.value_norm;
  if (is_query) norm = args.query_norm;
  if (is_key) norm = args.key_norm;
  const Moments moments = MomentsOf(norm, at, size);
  for (uint i = Thread(); i < size; i += kThreads) normed[i] = Normed(norm, moments, at, i);
  Barrier();
  if (is_query) {
    for (uint i = Thread(); i < size; i += kThreads) arena[args.rotated_queries + offset + i] = Turned(args.pairs, i);
  } else {
    Store(is_key, head);
  }
}
