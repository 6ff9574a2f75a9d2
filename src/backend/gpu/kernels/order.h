// A word that sorts as a float does, except that all that is not finite is highest. So any floats have one order, and
// a fault is among the best.
FUNCTION uint SortKey(float value) {
  const uint bits = floatBitsToUint(value);
  const uint magnitude = bits & 0x7fffffffu;
  if (magnitude >= 0x7f800000u) return 0xffffffffu;
  return bits == magnitude ? 0x80000000u + magnitude : 0x80000000u - magnitude;
}

FUNCTION bool IsAhead(uint key, uint index, uint other_key, uint other_index) {
  return key > other_key || (key == other_key && index < other_index);
}
