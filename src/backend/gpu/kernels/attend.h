// Flash attention over pages. A group has a stretch of rows (x), a KV head and some of the queries that share it (y),
// and a split of the positions (z). The variant is the number of quads of queries; only one quad can be split.
//
// In each round a thread scores one position, and then sums four features over some of the positions. The last group
// of a split to finish merges the parts, in their order.
#include "backend/gpu/kernels/reduce.h"
#include "backend/gpu/kernels/state.h"
#include "backend/gpu/kernels/words.h"

CONSTANT uint kQuads = kVariant;
CONSTANT uint kQueries = 4u * kQuads;
CONSTANT uint kReadsAtOnce = kQuads == 1u ? 4u : 1u;
CONSTANT float kUnseen = -1e30f;  // a score

SHARED(vec4, shares, kQuads* kThreads);  // [quad][position in the round]
SHARED(uint, places, kThreads);          // of each position's keys

// The queries of a stretch are numbered [row][head among the sharers].
struct Queries {
  uint first_row;
  uint head;  // the KV head
  uint first;
  uint count;
};

struct Softmax {
  vec4 highest[kQuads];
  vec4 totals[kQuads];  // of this thread's positions
  vec4 sums[kQueries];  // of this thread's features
};

FUNCTION uint Width() { return Padded(args.shape.head_size, 8u); }
FUNCTION uint Sharers() { return args.heads / args.shape.heads; }

// The threads that it takes to cover a head.
FUNCTION uint Team() {
  uint team = 2u;
  while (4u * team < Width()) team *= 2u;
  return team;
}

// Past the last query these repeat it.
FUNCTION uint NumberOf(Queries queries, uint query) { return queries.first + min(query, queries.count - 1u); }
FUNCTION uint PositionOf(Queries queries, uint query) {
  return batch[RowAt(queries.first_row) + kRowPosition] + NumberOf(queries, query) / Sharers();
}
FUNCTION uint OffsetOf(Queries queries, uint query) {
  const uint number = NumberOf(queries, query);
  return (queries.first_row + number / Sharers()) * StrideOf(args.heads * args.shape.head_size) +
         (queries.head * Sharers() + number % Sharers()) * args.shape.head_size;
}

FUNCTION vec4 Exp(vec4 x) { return vec4(exp(x.x), exp(x.y), exp(x.z), exp(x.w)); }

FUNCTION Octet ReadKeys(uint format, uint at, uint slot, uint feature) {
  if (format == kFormatF16) return OctetOfHalves(state_quads[at / 4u + KeyIndex(slot, feature) / 8u]);
  const uvec2 codes = state_pairs[at / 2u + KeyIndex(slot, feature) / 8u];
  const float scale = state[at + KeyScaleAt(slot, feature)];
  Octet keys;
  keys.low = SignedBytes(codes.x) * scale;
  keys.high = SignedBytes(codes.y) * scale;
  return keys;
}

FUNCTION vec4 ReadValues(uint format, uint keys_at, uint slot, uint feature) {
  const uint at = keys_at + PageHeadWords(format, args.shape.head_size);
  if (format == kFormatF16) {
    const uvec2 words = state_pairs[at / 2u + ValueIndex(slot, feature) / 4u];
    return Halves(words.x, words.y);
  }
  return SignedBytes(state_words[at + ValueIndex(slot, feature) / 4u]) * state[at + ValueScaleAt(slot, feature)];
}

struct Scores {
  float of[kQueries];
};

FUNCTION void AddScores(uint format, uint at, uint slot, INOUT(Scores) scores) {
  for (uint first = 0u; first < Width(); first += 8u * kReadsAtOnce) {
    Octet keys[kReadsAtOnce];
    UNROLL for (uint i = 0u; i < kReadsAtOnce; ++i) keys[i] =
        ReadKeys(format, at, slot, min(first + 8u * i, Width() - 8u));
    UNROLL for (uint i = 0u; i < kReadsAtOnce; ++i) {
      if (first + 8u * i >= Width()) continue;
      UNROLL for (uint query = 0u; query < kQueries; ++query) {
        const uint word = (first + 8u * i) * kQueries + 8u * query;
        scores.of[query] +=
            dot(keys[i].low, AsFloats(StagedQuad(word))) + dot(keys[i].high, AsFloats(StagedQuad(word + 4u)));
      }
    }
  }
}

FUNCTION void AddWeighted(uint quad, vec4 weights, vec4 values, INOUT(Softmax) softmax) {
  softmax.sums[4u * quad] += values * weights.x;
  softmax.sums[4u * quad + 1u] += values * weights.y;
  softmax.sums[4u * quad + 2u] += values * weights.z;
  softmax.sums[4u * quad + 3u] += values * weights.w;
}

FUNCTION void AddValues(uint format, uint begin, uint count, uint team, INOUT(Softmax) softmax) {
  const uint teams = kThreads / team;
  const uint feature = min(4u * (Thread() % team), Width() - 4u);
  for (uint first = Thread() / team; first < count; first += kReadsAtOnce * teams) {
    vec4 values[kReadsAtOnce];
    UNROLL for (uint i = 0u; i < kReadsAtOnce; ++i) {
      const uint index = min(first + i * teams, count - 1u);
      values[i] = ReadValues(format, places[index], (begin + index) % kPagePositions, feature);
    }
    UNROLL for (uint i = 0u; i < kReadsAtOnce; ++i) {
      if (first + i * teams >= count) continue;
      UNROLL for (uint quad = 0u; quad < kQuads; ++quad) {
        AddWeighted(quad, shares[quad * kThreads + first + i * teams], values[i], softmax);
      }
    }
  }
}

SHARED(uint, query_positions, kQueries);

FUNCTION float Masked(Scores scores, uint query, uint position, uint end) {
  const uint own = query_positions[query];
  const bool hidden = (args.causal != 0u && position > own) || (args.window != 0u && position + args.window <= own);
  return hidden || position >= end ? kUnseen : scores.of[query];
}

// A query that has seen nothing yet gives unseen positions a share, which its first real score then scales to 0.
FUNCTION void AddRound(Queries queries, uint begin, uint end, uint team, INOUT(Softmax) softmax) {
  const uint position = begin + Thread();
  Scores scores;
  UNROLL for (uint query = 0u; query < kQueries; ++query) scores.of[query] = 0.0f;
  Barrier();
  if (position < end) {
    const uint at = KeysAt(queries.first_row, queries.head, position);
    places[Thread()] = at;
    WITH_FORMAT(STATE_FORMATS, args.shape.format, AddScores(kFormat, at, position % kPagePositions, scores));
  }
  UNROLL for (uint quad = 0u; quad < kQuads; ++quad) {
    const vec4 seen =
        vec4(Masked(scores, 4u * quad, position, end), Masked(scores, 4u * quad + 1u, position, end),
             Masked(scores, 4u * quad + 2u, position, end), Masked(scores, 4u * quad + 3u, position, end));
    const vec4 highest = max(softmax.highest[quad], ReduceFour(kHighest, seen, kThreads));
    const vec4 kept = Exp(softmax.highest[quad] - highest);
    const vec4 share = Exp(seen - highest);
    shares[quad * kThreads + Thread()] = share;
    softmax.highest[quad] = highest;
    softmax.totals[quad] = softmax.totals[quad] * kept + share;
    softmax.sums[4u * quad] *= kept.x;
    softmax.sums[4u * quad + 1u] *= kept.y;
    softmax.sums[4u * quad + 2u] *= kept.z;
    softmax.sums[4u * quad + 3u] *= kept.w;
  }
  Barrier();
  WITH_FORMAT(STATE_FORMATS, args.shape.format, AddValues(kFormat, begin, min(kThreads, end - begin), team, softmax));
}

// Then every thread has the totals, and the first team the sums.
FUNCTION void JoinTeams(uint team, INOUT(Softmax) softmax) {
  UNROLL for (uint quad = 0u; quad < kQuads; ++quad) softmax.totals[quad] =
      ReduceFour(kSum, softmax.totals[quad], kThreads);
  UNROLL for (uint i = 0u; i < 4u; ++i) {
    Barrier();
    UNROLL for (uint quad = 0u; quad < kQuads; ++quad) shares[quad * kThreads + Thread()] = softmax.sums[4u * quad + i];
    Barrier();
    for (uint other = Thread() + team; Thread() < team && other < kThreads; other += team) {
      UNROLL for (uint quad = 0u; quad < kQuads; ++quad) softmax.sums[4u * quad + i] += shares[quad * kThreads + other];
    }
  }
}

FUNCTION void PublishFour(uint at, vec4 values) {
  Publish(at, values.x);
  Publish(at + 1u, values.y);
  Publish(at + 2u, values.z);
  Publish(at + 3u, values.w);
}

FUNCTION vec4 ObserveFour(uint at) { return vec4(Observe(at), Observe(at + 1u), Observe(at + 2u), Observe(at + 3u)); }

// True in the last group to arrive, which then has all the parts, spread over its teams.
FUNCTION bool MergeSplits(uint splits, uint team, INOUT(Softmax) softmax) {
  const uint unit = GroupY() * GroupsX() + GroupX();
  const uint words = SplitWords(args.shape.head_size);
  const uint first = args.partials + unit * args.splits * words;
  const uint own = first + GroupZ() * words;
  if (Thread() == 0u) {
    PublishFour(own, softmax.highest[0]);
    PublishFour(own + 4u, softmax.totals[0]);
  }
  if (4u * Thread() < Width()) {
    UNROLL for (uint i = 0u; i < 4u; ++i) PublishFour(own + 8u + i * Width() + 4u * Thread(), softmax.sums[i]);
  }
  Fence();
  Barrier();
  if (Thread() == 0u) {
    Fence();
    places[0] = AtomicAdd(args.counters + unit, 1u);
    Fence();
  }
  Barrier();
  if (places[0] != splits - 1u) return false;
  Fence();
  if (Thread() == 0u) AtomicAdd(args.counters + unit, 0u - splits);

  const uint part = first + min(Thread(), splits - 1u) * words;
  const vec4 highest = ObserveFour(part);
  const vec4 weights = Exp(highest - ReduceFour(kHighest, highest, kThreads));
  softmax.totals[0] = Thread() < splits ? ObserveFour(part + 4u) * weights : vec4(0.0f);
  shares[Thread()] = weights;
  Barrier();
  const uint feature = min(4u * (Thread() % team), Width() - 4u);
  UNROLL for (uint i = 0u; i < 4u; ++i) softmax.sums[i] = vec4(0.0f);
  for (uint split = Thread() / team; split < splits; split += kThreads / team) {
    const uint at = first + split * words + 8u + feature;
    softmax.sums[0] += ObserveFour(at) * shares[split].x;
    softmax.sums[1] += ObserveFour(at + Width()) * shares[split].y;
    softmax.sums[2] += ObserveFour(at + 2u * Width()) * shares[split].z;
    softmax.sums[3] += ObserveFour(at + 3u * Width()) * shares[split].w;
  }
  return true;
}

// The results pass through `staged`, so that neighbouring threads write neighbouring floats.
FUNCTION void StageResult(uint query, vec4 sum, float total) {
  const uint at = query * Width() + 4u * Thread();
  staged[at] = floatBitsToUint(sum.x / total);
  staged[at + 1u] = floatBitsToUint(sum.y / total);
  staged[at + 2u] = floatBitsToUint(sum.z / total);
  staged[at + 3u] = floatBitsToUint(sum.w / total);
}

FUNCTION void WriteResults(Queries queries, Softmax softmax) {
  if (4u * Thread() < Width()) {
    UNROLL for (uint quad = 0u; quad < kQuads; ++quad) {
      StageResult(4u * quad, softmax.sums[4u * quad], softmax.totals[quad].x);
      StageResult(4u * quad + 1u, softmax.sums[4u * quad + 1u], softmax.totals[quad].y);
      StageResult(4u * quad + 2u, softmax.sums[4u * quad + 2u], softmax.totals[quad].z);
      StageResult(4u * quad + 3u, softmax.sums[4u * quad + 3u], softmax.totals[quad].w);
    }
  }
  Barrier();
  for (uint i = Thread(); i < queries.count * Width(); i += kThreads) {
    if (i % Width() >= args.shape.head_size) continue;
    arena[args.result + OffsetOf(queries, i / Width()) + i % Width()] = uintBitsToFloat(staged[i]);
  }
}

// As [eight features][query].
FUNCTION void StageQueries(Queries queries) {
  if (Thread() < kQueries) query_positions[Thread()] = PositionOf(queries, Thread());
  for (uint i = Thread(); i < kQueries * Width(); i += kThreads) {
    const uint feature = i / (8u * kQueries) * 8u + i % 8u;
    float value = 0.0f;
    if (feature < args.shape.head_size) value = arena[args.queries + OffsetOf(queries, i / 8u % kQueries) + feature];
    staged[i] = floatBitsToUint(value * args.scale);
  }
}

FUNCTION void Main() {
  const uint stretch = args.first_stretch + GroupX();
  if (stretch >= batch[kStretchCount + args.outputs_only]) return;
  Queries queries;
  queries.first_row = batch[args.stretches + 2u * stretch];
  queries.head = GroupY() % args.shape.heads;
  queries.first = GroupY() / args.shape.heads * kQueries;
  const uint in_stretch = batch[args.stretches + 2u * stretch + 1u] * Sharers();
  if (queries.first >= in_stretch) return;
  queries.count = min(kQueries, in_stretch - queries.first);

  const uint earliest = PositionOf(queries, 0u);
  const uint first = args.window != 0u && earliest >= args.window ? earliest + 1u - args.window : 0u;
  const uint last = args.causal != 0u ? PositionOf(queries, kQueries) + 1u : batch[RowAt(queries.first_row) + kRowEnd];
  const uint span = Padded(Parts(last - first, args.splits), kPagePositions);
  const uint splits = Parts(last - first, span);
  if (GroupZ() >= splits) return;

  StageQueries(queries);
  Softmax softmax;
  UNROLL for (uint quad = 0u; quad < kQuads; ++quad) {
    softmax.highest[quad] = vec4(kUnseen);
    softmax.totals[quad] = vec4(0.0f);
  }
  UNROLL for (uint query = 0u; query < kQueries; ++query) softmax.sums[query] = vec4(0.0f);
  const uint team = Team();
  const uint end = min(first + (GroupZ() + 1u) * span, last);
  for (uint begin = first + GroupZ() * span; begin < end; begin += kThreads)
    AddRound(queries, begin, end, team, softmax);
  JoinTeams(team, softmax);
  if (kQuads == 1u && splits > 1u) {
    if (!MergeSplits(splits, team, softmax)) return;
    JoinTeams(team, softmax);
  }
  WriteResults(queries, softmax);
}
