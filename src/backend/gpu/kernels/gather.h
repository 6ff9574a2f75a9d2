// Lists the pairs that have chosen an expert. A group has one expert.

SHARED(uint, counts, kThreads);

FUNCTION void Main() {
  const uint pairs = batch[kRowCount + args.outputs_only] * args.used;
  uint count = 0u;
  for (uint pair = Thread(); pair < pairs; pair += kThreads) {
    if (arena_words[args.chosen + pair] == GroupX()) ++count;
  }
  counts[Thread()] = count;
  Barrier();
  const uint list = args.lists + 2u * args.experts + GroupX() * args.capacity;
  uint next = 0u;
  for (uint other = 0u; other < Thread(); ++other) next += counts[other];
  for (uint pair = Thread(); pair < pairs; pair += kThreads) {
    if (arena_words[args.chosen + pair] != GroupX()) continue;
    arena_words[list + next] = pair;
    ++next;
  }
  if (Thread() != kThreads - 1u) return;
  arena_words[args.lists + 2u * GroupX()] = list;
  arena_words[args.lists + 2u * GroupX() + 1u] = next;
}
