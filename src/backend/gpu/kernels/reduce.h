// Sums and maxima over clusters of neighbouring threads. A cluster's size is a power of two, each of its threads gets
// the result, and every thread of the group has to take part.

SHARED(float, partials, kThreads);
SHARED(vec4, partial_vectors, kThreads);

CONSTANT bool kSum = false;
CONSTANT bool kHighest = true;

FUNCTION float Meet(bool highest, float a, float b) { return highest ? max(a, b) : a + b; }

FUNCTION float ReduceLanes(bool highest, float value, uint lanes) {
  UNROLL for (uint mask = 1u; mask < lanes; mask *= 2u) value = Meet(highest, value, Shuffle(value, mask));
  return value;
}

FUNCTION float Reduce(bool highest, float value, uint cluster) {
  value = ReduceLanes(highest, value, min(cluster, kLanes));
  if (cluster <= kLanes) return value;
  Barrier();
  partials[Thread()] = value;
  Barrier();
  const uint first = Thread() / cluster * cluster;
  value = partials[first];
  for (uint i = kLanes; i < cluster; i += kLanes) value = Meet(highest, value, partials[first + i]);
  return value;
}

FUNCTION vec4 ReduceFour(bool highest, vec4 value, uint cluster) {
  const uint lanes = min(cluster, kLanes);
  value.x = ReduceLanes(highest, value.x, lanes);
  value.y = ReduceLanes(highest, value.y, lanes);
  value.z = ReduceLanes(highest, value.z, lanes);
  value.w = ReduceLanes(highest, value.w, lanes);
  if (cluster <= kLanes) return value;
  Barrier();
  partial_vectors[Thread()] = value;
  Barrier();
  const uint first = Thread() / cluster * cluster;
  value = partial_vectors[first];
  for (uint i = kLanes; i < cluster; i += kLanes) {
    value = highest ? max(value, partial_vectors[first + i]) : value + partial_vectors[first + i];
  }
  return value;
}
