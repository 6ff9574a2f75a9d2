// The kernels that work on a row at a time.
#pragma once

#include "backend/cpu/kernels/math.h"

namespace lodger::cpu {
namespace {

inline void RmsNorm(const float* x, const float* weight, float epsilon, int size, float* out) {
  Floats squares[kParts] = {};
  for (int i = 0; i < size; i += kPanelRows) {
    LODGER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Floats value = LoadFirst(x + i + part * kLanes, size - i - part * kLanes);
      squares[part] = Fma(value, value, squares[part]);
    }
  }
  const float inverse = 1 / __builtin_sqrtf(SumOfSixteen(squares) / static_cast<float>(size) + epsilon);
  for (int i = 0; i < size; i += kLanes) Store(out + i, Load<Floats>(x + i) * inverse * Load<Floats>(weight + i));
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
  for (i = 2 * pairs; i < size; ++i) out[i] = head[i];
}

inline void Elementwise(Operation operation, const float* a, const float* b, int size, float* out) {
  for (int i = 0; i < size; i += kLanes) {
    const auto x = Load<Floats>(a + i);
    if (operation == Operation::kSilu) {
      Store(out + i, Silu(x));
    } else {
      Store(out + i, operation == Operation::kAdd ? x + Load<Floats>(b + i) : x * Load<Floats>(b + i));
    }
  }
}

inline float DecodeHalf(uint16_t half) { return SplatHalf(half)[0]; }

inline void Finish(const FinishArgs& shared_args) {
  const FinishArgs args = shared_args;
  for (int token = 0; token < args.tokens; ++token) {
    for (int row = 0; row < args.panels * kPanelRows; row += kLanes) {
      const auto biased = [&](const Totals& totals) LODGER_LAMBDA {
        const int at = (row / kPanelRows * totals.padded_tokens + token) * kPanelRows + row % kPanelRows;
        const auto total = Load<Floats>(totals.values + at);
        return totals.bias != nullptr ? total + Load<Floats>(totals.bias + row) : total;
      };
      Floats value = biased(args.first);
      if (args.up.values != nullptr) value = Silu(value) * biased(args.up);
      if (args.residual != nullptr) value += Load<Floats>(args.residual + token * args.stride + row);
      Store(args.output + token * args.stride + row, value);
    }
  }
}

}  // namespace
}  // namespace lodger::cpu
