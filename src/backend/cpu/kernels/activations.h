// The activations, each within about 2e-7 of the true value, relative to its argument.
#pragma once

#include "backend/cpu/kernels/math.h"

namespace lodger::cpu {
namespace {

// scale * sigmoid(x)
LODGER_INLINE Floats Logistic(Floats scale, Floats x) { return scale / (1.0F + Exp(Min(Splat(88), -x))); }

// The normal distribution's tail is formula 7.1.26 of Abramowitz and Stegun, halved.
LODGER_INLINE Floats Gelu(Floats x) {
  const auto size = As<Floats>(As<Words>(x) & 0x7fffffff);
  const Floats t = 1.0F / Fma(size, Splat(0.2316419F), Splat(1));
  Floats series = Fma(Splat(0.5307027145F), t, Splat(-0.7265760135F));
  series = Fma(series, t, Splat(0.7107068705F));
  series = Fma(series, t, Splat(-0.142248368F));
  series = Fma(series, t, Splat(0.127414796F));
  const Floats tail = series * t * Exp(x * x * -0.5F);
  return Fma(-size, tail, Max(Floats{}, x));
}

// Calls loop(function), so that the choice is made outside the loop.
template <class Loop>
LODGER_INLINE void WithActivation(Activation activation, Loop loop) {
  const float limit = activation.limit;
  switch (activation.kind) {
    case Activation::kNone:
      return loop([](Floats x) LODGER_LAMBDA { return x; });
    case Activation::kSilu:
      return loop([](Floats x) LODGER_LAMBDA { return Logistic(x, x); });
    case Activation::kGelu:
      return loop([](Floats x) LODGER_LAMBDA { return Gelu(x); });
    case Activation::kGeluTanh:
      return loop([](Floats x)
                      LODGER_LAMBDA { return Logistic(x, x * Fma(x * x, Splat(0.0713548163F), Splat(1.59576912F))); });
    case Activation::kSigmoid:
      return loop([](Floats x) LODGER_LAMBDA { return Logistic(Splat(1), x); });
    case Activation::kTanh:
      return loop([limit](Floats x) LODGER_LAMBDA { return Logistic(Splat(2 * limit), x * (2 / limit)) - limit; });
  }
}

[[gnu::noinline]] inline void ActivateRow(Activation activation, float factor, const float* x, int size, float* out) {
  WithActivation(activation, [&](auto activate) LODGER_LAMBDA {
    for (int i = 0; i < size; i += kLanes) Store(out + i, activate(Load<Floats>(x + i)) * factor);
  });
}

}  // namespace
}  // namespace lodger::cpu
