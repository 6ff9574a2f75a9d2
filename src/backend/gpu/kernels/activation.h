// The functions of graph/activation.h.

FUNCTION float Sigmoid(float x) { return 1.0f / (1.0f + exp(min(-x, 80.0f))); }

// The share of a normal distribution below x, by Abramowitz and Stegun's formula 7.1.26.
FUNCTION float NormalShare(float x) {
  const float z = abs(x) * 0.70710678f;
  const float t = 1.0f / (1.0f + 0.3275911f * z);
  const float series = 0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
  const float tail = 0.5f * t * series * exp(-z * z);
  return x < 0.0f ? tail : 1.0f - tail;
}

FUNCTION float Activate(uint kind, float limit, float x) {
  if (kind == 0u || (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u) return x;  // min() would drop a NaN
  if (kind == kGelu) return x * NormalShare(x);
  float inner = x;
  if (kind == kGeluTanh) inner = 1.59576912f * (x + 0.044715f * x * x * x);
  if (kind == kTanh) inner = 2.0f * x / limit;
  const float share = Sigmoid(inner);
  if (kind == kTanh) return limit * (2.0f * share - 1.0f);
  return kind == kSigmoid ? share : x * share;
}
