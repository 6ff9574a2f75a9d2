// A norm of some floats of the arena, by a whole group. It needs reduce.h.

struct Moments {
  float mean;
  float factor;
};

FUNCTION Moments MomentsOf(NormSpec norm, uint at, uint size) {
  Moments moments;
  moments.mean = 0.0f;
  moments.factor = 1.0f;
  if (norm.kind == 0u) return moments;
  if (norm.kind == kCentred) {
    float sum = 0.0f;
    for (uint i = Thread(); i < size; i += kThreads) sum += arena[at + i];
    moments.mean = Reduce(kSum, sum, kThreads) / float(size);
  }
  float squares = 0.0f;
  for (uint i = Thread(); i < size; i += kThreads) {
    const float distance = arena[at + i] - moments.mean;
    squares += distance * distance;
  }
  moments.factor = inversesqrt(Reduce(kSum, squares, kThreads) / float(size) + norm.epsilon);
  return moments;
}

FUNCTION float Normed(NormSpec norm, Moments moments, uint at, uint i) {
  float value = (arena[at + i] - moments.mean) * moments.factor;
  if (norm.weight != 0u) value *= constants[norm.weight + i];
  if (norm.bias != 0u) value += constants[norm.bias + i];
  return value;
}
