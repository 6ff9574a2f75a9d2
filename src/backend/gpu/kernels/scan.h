// A ScanStep. A group has a run (x), a value head (y) and a strip of that head's matrix (z), which stays in `staged`.
#include "backend/gpu/kernels/activation.h"
#include "backend/gpu/kernels/reduce.h"

// log(1 + x) loses a small x, and a GPU's logarithm is least exact near 1.
FUNCTION float Softplus(float x) {
  const float small = exp(-abs(x));
  const float series = small * (1.0f - small * (0.5f - small * (0.33333333f - small * 0.25f)));
  return max(x, 0.0f) + (small < 0.03f ? series : log(1.0f + small));
}

FUNCTION void ScanToken(uint row) {
  const uint head = GroupY();
  const uint key_head = args.tiled != 0u ? head % args.key_heads : head / (args.value_heads / args.key_heads);
  const uint keys = args.key_heads * args.key_size;
  const uint mixed = args.mixed + row * StrideOf(2u * keys + args.value_heads * args.value_size);
  const uint query = mixed + key_head * args.key_size;
  const uint column = GroupZ() * kScanColumns + Thread() / kScanSharers;

  vec4 sums = vec4(0.0f);  // k k, q q, k S and q S
  float overlap = 0.0f;    // q k
  for (uint i = Thread() % kScanSharers; i < args.key_size; i += kScanSharers) {
    const float q = arena[query + i];
    const float k = arena[query + keys + i];
    const float cell = uintBitsToFloat(staged[i / kScanSharers * kThreads + Thread()]);
    sums += vec4(k, q, k, q) * vec4(k, q, cell, cell);
    overlap += q * k;
  }
  sums = ReduceFour(kSum, sums, kScanSharers);
  overlap = Reduce(kSum, overlap, kScanSharers);
  if (column >= args.value_size) return;

  const uint gates = row * StrideOf(args.value_heads) + head;
  const float decay =
      exp(constants[args.weight + head] * Softplus(arena[args.decays + gates] + constants[args.bias + head]));
  const float key_factor = inversesqrt(sums.x + 1e-6f);
  const float value = arena[mixed + 2u * keys + head * args.value_size + column];
  const float change = key_factor * Sigmoid(arena[args.strengths + gates]) * (value - decay * key_factor * sums.z);
  for (uint i = Thread() % kScanSharers; i < args.key_size; i += kScanSharers) {
    const uint at = i / kScanSharers * kThreads + Thread();
    staged[at] = floatBitsToUint(uintBitsToFloat(staged[at]) * decay + arena[query + keys + i] * change);
  }
  if (Thread() % kScanSharers != 0u) return;
  arena[args.result + row * StrideOf(args.value_heads * args.value_size) + head * args.value_size + column] =
      (decay * sums.w + overlap * change) * inversesqrt((sums.y + 1e-6f) * float(args.key_size));
}

FUNCTION void Main() {
  if (GroupX() >= batch[kRunCount]) return;
  const uint run = args.runs + GroupX() * kRunWords;
  const uint words = StripWords(args.key_size);
  const uint strip = (GroupY() * Parts(args.value_size, kScanColumns) + GroupZ()) * words;
  const uint from = batch[run + kRunFrom];
  for (uint i = Thread(); i < words; i += kThreads) {
    staged[i] = from == kNoState ? 0u : state_words[from * args.block_words + strip + i];
  }
  for (uint token = 0u; token < batch[run + kRunSize]; ++token) ScanToken(batch[batch[run + kRunRows] + token]);
  for (uint i = Thread(); i < words; i += kThreads) {
    state_words[batch[run + kRunTo] * args.block_words + strip + i] = staged[i];
  }
}
