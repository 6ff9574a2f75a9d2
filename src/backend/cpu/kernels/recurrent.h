// The causal convolution and the gated delta rule. Both go token by token, so a prompt's chunks change no bits.
#pragma once

#include "backend/cpu/kernels/activations.h"
#include "backend/cpu/kernels/streams.h"

namespace lodger::cpu {
namespace {

inline constexpr int kScanVectors = kScanColumns / kLanes;

inline void Convolve(const ConvolveArgs& shared_args) {
  const ConvolveArgs args = shared_args;
  for (int i = 0; i < args.size; i += kRowAlignment) {
    Floats sums[kRowAlignment / kLanes];
    LODGER_UNROLL
    for (int v = 0; v < kRowAlignment / kLanes; ++v) {
      sums[v] = args.bias != nullptr ? Load<Floats>(args.bias + i + v * kLanes) : Floats{};
    }
    for (int tap = 0; tap < args.taps; ++tap) {
      const float* x = args.inputs[tap] + i;
      const float* weights = args.weights + tap * args.weight_stride + i;
      LODGER_UNROLL
      for (int v = 0; v < kRowAlignment / kLanes; ++v) {
        sums[v] = Fma(Load<Floats>(weights + v * kLanes), Load<Floats>(x + v * kLanes), sums[v]);
      }
    }
    LODGER_UNROLL
    for (int v = 0; v < kRowAlignment / kLanes; ++v) Store(args.output + i + v * kLanes, sums[v]);
  }
  if (args.activation.kind != Activation::kNone) ActivateRow(args.activation, 1, args.output, args.size, args.output);
}

// Keys and queries are used as they come, and the factors that would scale them to length 1 are applied to the sums.
struct ScanFactors {
  float key;
  float query;
  float overlap;  // key . query
};

// A lane owns a column s of the state, and sums over the keys' features in order:
//
//   change = (value - (s . key) * (decay * factors.key)) * (strength * factors.key)
//   output = fma(change, overlap, (s . query) * decay) * factors.query
//   s = fma(key, change, s * decay)
//
// So the state is read once for both sums. `ahead` is prefetched while it is written.
LODGER_INLINE void ScanStrip(const ScanToken& token, ScanFactors factors, int key_size, int column, int columns,
                             float* strip, uintptr_t ahead) {
  const float* key = token.key;
  const float* query = token.query;
  Floats recalled[kScanVectors] = {};
  Floats read[kScanVectors] = {};
  for (int i = 0; i < key_size; ++i) {
    const Floats k = Splat(key[i]);
    const Floats q = Splat(query[i]);
    LODGER_UNROLL
    for (int v = 0; v < kScanVectors; ++v) {
      const auto cells = Load<Floats>(strip + i * kScanColumns + v * kLanes);
      recalled[v] = Fma(cells, k, recalled[v]);
      read[v] = Fma(cells, q, read[v]);
    }
  }
  const Floats decay = Splat(token.decay);
  Floats change[kScanVectors];
  LODGER_UNROLL
  for (int v = 0; v < kScanVectors; ++v) {
    const int at = column + v * kLanes;
    change[v] = (LoadFirst(token.value + at, columns - at) - recalled[v] * (token.decay * factors.key)) *
                (token.strength * factors.key);
    StoreFirst(token.output + at, Fma(change[v], Splat(factors.overlap), read[v] * decay) * factors.query,
               columns - at);
  }
  for (int i = 0; i < key_size; ++i) {
    if (ahead != 0)
      Prefetch<sizeof(float) * kScanColumns, Into::kSecondLevel>(ahead + sizeof(float) * kScanColumns * i);
    const Floats k = Splat(key[i]);
    LODGER_UNROLL
    for (int v = 0; v < kScanVectors; ++v) {
      float* cells = strip + i * kScanColumns + v * kLanes;
      Store(cells, Fma(change[v], k, Load<Floats>(cells) * decay));
    }
  }
}

inline void Scan(const ScanArgs& args) {
  const int key_size = args.key_size;
  ScanFactors factors[kScanTokens];
  for (int t = 0; t < args.count; ++t) {
    const ScanToken& token = args.tokens[t];
    factors[t] = {
        1 / __builtin_sqrtf(DotOfRows(token.key, token.key, key_size) + 1e-6F),
        1 / __builtin_sqrtf((DotOfRows(token.query, token.query, key_size) + 1e-6F) * static_cast<float>(key_size)),
        DotOfRows(token.key, token.query, key_size)};
  }
  float* strip = args.state;
  for (int column = 0; column < args.value_size; column += kScanColumns) {
    float* next = strip + key_size * kScanColumns;
    for (int t = 0; t < args.count; ++t) {
      ScanStrip(args.tokens[t], factors[t], key_size, column, args.value_size, strip,
                t + 1 == args.count ? reinterpret_cast<uintptr_t>(next) : 0);
    }
    strip = next;
  }
}

}  // namespace
}  // namespace lodger::cpu
