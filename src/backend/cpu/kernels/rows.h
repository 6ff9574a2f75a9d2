// The kernels that work on a row at a time.
#pragma once

#include "backend/cpu/kernels/activations.h"

namespace lodger::cpu {
namespace {

// Stores function(i, count) for each vector of a row that has no padding.
template <class Function>
LODGER_INLINE void FillRow(float* out, int size, Function function) {
  int i = 0;
  for (; i + kLanes <= size; i += kLanes) Store(out + i, function(i, kLanes));
  if (i < size) StoreFirst(out + i, function(i, size - i), size - i);
}

inline void Normalise(const NormArgs& shared_args, const float* x, float* out) {
  const NormArgs args = shared_args;
  const auto size = static_cast<float>(args.size);
  if (args.centred) {
    const float mean =
        SumOver(x, x, args.size, [](Floats a, Floats, Floats total) LODGER_LAMBDA { return total + a; }) / size;
    FillRow(out, args.size, [&](int i, int count) LODGER_LAMBDA { return LoadFirst(x + i, count) - mean; });
    x = out;
  }
  const float inverse = 1 / __builtin_sqrtf(DotOfRows(x, x, args.size) / size + args.epsilon);
  FillRow(out, args.size, [&](int i, int count) LODGER_LAMBDA {
    const Floats value = LoadFirst(x + i, count) * inverse * Load<Floats>(args.weight + i);
    return args.bias != nullptr ? value + Load<Floats>(args.bias + i) : value;
  });
}

template <class T>
LODGER_INLINE void RotatePair(const float* head, const float* turns, int pairs, int i, float* out) {
  const T first = Load<T>(head + i);
  const T second = Load<T>(head + pairs + i);
  const T cosine = Load<T>(turns + i);
  const T sine = Load<T>(turns + pairs + i);
  Store(out + i, first * cosine - second * sine);
  Store(out + pairs + i, second * cosine + first * sine);
}

inline void Rotate(const float* head, int size, const float* turns, int pairs, float* out) {
  int i = 0;
  for (; i + kLanes <= pairs; i += kLanes) RotatePair<Floats>(head, turns, pairs, i, out);
  for (; i < pairs; ++i) RotatePair<float>(head, turns, pairs, i, out);
  const float* rest = head + 2 * pairs;
  FillRow(out + 2 * pairs, size - 2 * pairs,
          [&](int at, int count) LODGER_LAMBDA { return LoadFirst(rest + at, count); });
}

inline void MultiplyRows(const float* a, const float* b, int size, float* out) {
  for (int i = 0; i < size; i += kLanes) Store(out + i, Load<Floats>(a + i) * Load<Floats>(b + i));
}

inline void AddRows(const float* a, const float* b, int size, float* out) {
  for (int i = 0; i < size; i += kLanes) Store(out + i, Load<Floats>(a + i) + Load<Floats>(b + i));
}

inline float DecodeHalf(uint16_t half) { return SplatHalf(half)[0]; }

LODGER_INLINE Floats TotalAt(const Totals& totals, int token, unsigned row) {
  const auto total =
      Load<Floats>(totals.values + (row / kPanelRows * totals.padded_tokens + token) * kPanelRows + row % kPanelRows);
  return totals.bias != nullptr ? total + Load<Floats>(totals.bias + row) : total;
}

inline void Finish(const FinishArgs& shared_args) {
  const FinishArgs args = shared_args;
  WithActivation(args.activation, [&](auto activate) LODGER_LAMBDA {
    for (int token = 0; token < args.tokens; ++token) {
      for (int row = 0; row < args.panels * kPanelRows; row += kLanes) {
        Floats value = activate(TotalAt(args.first, token, row));
        if (args.up.values != nullptr) value *= TotalAt(args.up, token, row);
        if (args.residual != nullptr) value += Load<Floats>(args.residual + token * args.stride + row);
        Store(args.output + token * args.stride + row, value);
      }
    }
  });
}

inline void Accumulate(const Totals& shared_totals, int panels, const ExpertUse* uses, int count, float* output,
                       size_t stride) {
  const Totals totals = shared_totals;
  for (int i = 0; i < count; ++i) {
    float* sums = output + uses[i].token * stride;
    const Floats share = Splat(uses[i].share);
    for (int row = 0; row < panels * kPanelRows; row += kLanes) {
      Store(sums + row, Fma(TotalAt(totals, i, row), share, Load<Floats>(sums + row)));
    }
  }
}

}  // namespace
}  // namespace lodger::cpu
